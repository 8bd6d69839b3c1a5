"""How either service listens: on loopback, or beyond it with TLS. Its log is JSON lines with nothing personal."""

import json
import logging
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any

import typer
import uvicorn

from nightrounds.addresses import is_loopback
from nightrounds.errors import InputError

HostOption = Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, TLS is required.")]
PortOption = Annotated[int, typer.Option(min=1, max=65535)]
CertificateOption = Annotated[Path | None, typer.Option(help="A PEM certificate chain, to serve TLS directly.")]
KeyOption = Annotated[Path | None, typer.Option(help="Its private key.")]
ProxyOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Declares that a proxy at this IP or network serves TLS."),
]


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        line = {"time": when, "level": record.levelname.lower(), "event": record.getMessage().strip()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}))


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"nightrounds": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise InputError("Give both --tls-cert and --tls-key.")
        if not (is_loopback(self.host) or self.certificate or self.proxy):
            raise InputError(f"Listening on {self.host} needs TLS. Give --tls-cert and --tls-key, or --behind-proxy.")
        try:
            if self.certificate:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key)
            if self.proxy:
                ip_network(self.proxy)
        except OSError as error:
            raise InputError(f"Cannot use {self.certificate} with {self.key}: {error.strerror}.") from None
        except ValueError:
            raise InputError(f"--behind-proxy takes an IP address or network, and not {self.proxy!r}.") from None

    @property
    def is_exposed(self) -> bool:
        return not is_loopback(self.host) or self.proxy is not None

    @property
    def url(self) -> str:
        host = "localhost" if self.host in ("0.0.0.0", "::") else f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{self.port}"

    def run(self, app: Any, **options: Any) -> None:
        """Serves until SIGTERM or Ctrl-C, and lets requests under way finish."""
        uvicorn.run(
            app,
            host=self.host,
            port=self.port,
            ssl_certfile=self.certificate,
            ssl_keyfile=self.key,
            proxy_headers=self.proxy is not None,
            forwarded_allow_ips=self.proxy,
            log_config=LOGGING,
            access_log=False,  # it would say which address took part in which round
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=20,
            **options,
        )
