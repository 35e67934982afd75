// Signs or verifies with the providers' own Node SDKs. Jobs come on standard input, as JSON.

import { json } from "node:stream/consumers";
import * as github from "@octokit/webhooks-methods";
import { ApiVersion, LogSeverity, shopifyApi } from "@shopify/shopify-api";
import { Webhook, WebhookVerificationError } from "standardwebhooks";
import "@shopify/shopify-api/adapters/node";

async function sign({ sdk, secret, body }) {
  if (sdk === "github") {
    return { "x-github-delivery": "msg_1", "x-hub-signature-256": await github.sign(secret, body) };
  }
  const now = new Date();
  return {
    "webhook-id": "msg_1",
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign("msg_1", now, body),
  };
}

async function verify({ sdk, secret, body, headers }) {
  if (sdk === "github") {
    return github.verify(secret, body, headers["x-hub-signature-256"]);
  }
  if (sdk === "shopify") {
    const shopify = shopifyApi({
      apiKey: "unused",
      apiSecretKey: secret,
      apiVersion: ApiVersion.Unstable,
      hostName: "localhost",
      isEmbeddedApp: false,
      logger: { level: LogSeverity.Error },
    });
    const rawRequest = { method: "POST", url: "/", headers };
    return (await shopify.webhooks.validate({ rawBody: body, rawRequest })).valid;
  }
  try {
    new Webhook(secret).verify(body, headers);
    return true;
  } catch (error) {
    if (error instanceof WebhookVerificationError) return false;
    throw error;
  }
}

const jobs = await json(process.stdin);
console.log(JSON.stringify(await Promise.all(jobs.map((job) => (job.headers ? verify(job) : sign(job))))));
