"""A self-signed certificate for loopback."""

import subprocess

from tests.support.outside import program


def certify(folder):
    """The certificate's file and its key's, named as Let's Encrypt names them."""
    certificate, key = folder / "fullchain.pem", folder / "privkey.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    command = [program("openssl"), *request.split(), *names.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True)
    return certificate, key
