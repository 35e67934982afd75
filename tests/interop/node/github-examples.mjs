// Prints each of GitHub's example payloads with its event's name, signed by GitHub's own SDK.

import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { sign } from "@octokit/webhooks-methods";

const { secret } = await json(process.stdin);
const events = createRequire(import.meta.url)("@octokit/webhooks-examples");
const deliveries = events.flatMap(({ name, examples }) =>
  examples.map(async (example, index) => {
    const body = JSON.stringify(example, null, index % 2 ? 2 : 0);
    return { event: name, body, signature: await sign(secret, body) };
  }),
);
console.log(JSON.stringify(await Promise.all(deliveries)));
