"""A fake OAuth issuer on loopback, for the client-credentials grant."""

import json
import threading
import time
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from joserfc import jwt
from joserfc.jwk import RSAKey


class Issuer(ThreadingHTTPServer):
    """Issues a token to any client that presents `secret`."""

    def __init__(self, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.secret, self.lifetime = secret, 600
        self.key = RSAKey.generate_key(2048, {"kid": "one"})
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send_json(200, {"keys": [self.server.key.as_dict(private=False)]})

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        client, _, secret = b64decode(self.headers["authorization"].split()[1]).decode().partition(":")
        if secret != self.server.secret:
            return self._send_json(401, {"error": "invalid_client"})
        now = int(time.time())
        claims = {"iss": self.server.url, "aud": "kafka", "sub": client, "iat": now, "exp": now + self.server.lifetime}
        token = jwt.encode({"alg": "RS256", "kid": "one"}, claims, self.server.key)
        return self._send_json(200, {"access_token": token, "token_type": "Bearer"})

    def _send_json(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
