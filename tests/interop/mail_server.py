"""An aiosmtpd server on loopback. It prints its port, and adds each mail to `mails.jsonl` as Python's parser reads it.

An address such as `rcpt-550-5.1.1@…` or `data-451@…` is refused with those codes at that step. A mail to
`data-slow@…`, `data-silent@…` or `data-lost@…` is taken, and then answered late, never, or by hanging up. With the file
`down` in the working directory it turns every client away, and with `quota` it refuses every mail.

Like a real server, it takes a moment to check each mail, and has SMTPUTF8 only if it is told to.
"""

import argparse
import asyncio
import base64
import email
import email.policy
import json
import ssl
from email.header import decode_header, make_header
from email.utils import getaddresses
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult


def scripted(step, addresses):
    users = (address.split("@")[0] for address in addresses)
    scripts = (user.removeprefix(f"{step}-") for user in users if user.startswith(f"{step}-"))
    return next(scripts, "").replace("-", " ")


class Handler:
    async def auth_XOAUTH2(self, server, args):
        """Takes any token but `t1`, and refuses as Gmail does: with a challenge, which the client must answer."""
        user, token, *_ = base64.b64decode(args[1]).split(b"\x01")
        if user == b"user=shop@shop.test" and token.startswith(b"auth=Bearer t") and token != b"auth=Bearer t1":
            return AuthResult(success=True)
        await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=False, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        if code := scripted("mail", [address]):
            return f"{code} sender refused"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if code := scripted("rcpt", [address]):
            return f"{code} <{address}> refused"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        code = scripted("data", envelope.rcpt_tos)
        if Path("quota").exists():
            return "550 5.4.5 Daily user sending limit exceeded"
        if code[:1].isdigit():
            return f"{code} message refused"
        text = envelope.content.decode()
        message = email.message_from_string(text, policy=email.policy.default)
        # The newer parser puts a space between the encoded words of a name, against RFC 2047.
        to = getaddresses([email.message_from_string(text)["to"]])
        parts = [part for part in message.walk() if not part.is_multipart() and not part.is_attachment()]
        files = [part for part in message.walk() if part.is_attachment()]
        mail = {
            "recipients": envelope.rcpt_tos,
            "encrypted": server.transport.get_extra_info("ssl_object") is not None,
            "headers": {name.lower(): str(value) for name, value in message.items()},
            "to": [[str(make_header(decode_header(name))), address] for name, address in to],
            "files": [[it.get_filename(), it.get_content_type(), it.get_payload(decode=True).hex()] for it in files],
            **{part.get_content_subtype(): part.get_content().replace("\r\n", "\n") for part in parts},
        }
        with open("mails.jsonl", "a") as mails:
            mails.write(json.dumps(mail) + "\n")
        await asyncio.sleep({"slow": 3, "silent": 3600}.get(code, 0.05))
        if code == "lost":
            server.transport.abort()
        return "250 OK"


class Down(asyncio.Protocol):
    def connection_made(self, transport):
        transport.abort()


class Slow(asyncio.Protocol):
    """Its greeting never ends, though no single read has to wait long."""

    def connection_made(self, transport):
        if not transport.is_closing():
            transport.write(b"220-wait\r\n")
            asyncio.get_running_loop().call_later(0.1, self.connection_made, transport)


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--starttls", nargs=2)
    parser.add_argument("--smtps", nargs=2)
    parser.add_argument("--clients", help="the CA whose client certificates it demands")
    parser.add_argument("--sign-in", choices=["PLAIN", "LOGIN", "XOAUTH2"])
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--smtputf8", action="store_true")
    parser.add_argument("--size", type=int, default=32 << 20)
    args = parser.parse_args()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if identity := args.starttls or args.smtps:
        tls.load_cert_chain(*identity)
    if args.clients:
        tls.load_verify_locations(args.clients)
        tls.verify_mode = ssl.CERT_REQUIRED

    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"shop", b"hunter2"), handled=False)

    def protocol():
        if Path("down").exists():
            return Down()
        if args.slow:
            return Slow()
        return SMTP(
            Handler(),
            hostname="mail.test",
            data_size_limit=args.size,
            enable_SMTPUTF8=args.smtputf8,
            tls_context=tls if args.starttls else None,
            require_starttls=bool(args.starttls),
            auth_required=bool(args.sign_in),
            authenticator=authenticate,
            auth_exclude_mechanism={"PLAIN", "LOGIN", "XOAUTH2"} - {args.sign_in},
            auth_require_tls=args.sign_in != "XOAUTH2",
        )

    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, ssl=tls if args.smtps else None)
    print("port", server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
