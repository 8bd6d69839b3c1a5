"""What the coordinator asks of the key holder, and the client that asks it over HTTP."""

import ssl
from collections.abc import Sequence
from typing import Annotated, Any, Protocol, Self

import httpx
from pydantic import Field, model_validator

from nightrounds.addresses import checked_url
from nightrounds.errors import UnavailableError
from nightrounds.masking import SEAL_BYTES, Binding
from nightrounds.messages import Hex32, Kind, Message
from nightrounds.operations import LARGEST_GROUP

LONGEST_VECTOR = 10_000_000
MOST_MARKS = 10_000
TIMEOUT = httpx.Timeout(60, connect=5)


class Marks(Message):
    study: Hex32
    marks: list[Annotated[str, Field(pattern="^[0-9a-f]{32,64}$")]] = Field(max_length=MOST_MARKS)


class Record(Message):
    """What a restored coordinator must not forget: see `erasures`."""

    marks: list[str]
    rounds: dict[Kind, int]
    """Rounds of each kind that were unmasked."""


class Unmasker(Protocol):
    """A key holder, in this process or behind `RemoteKeyHolder`."""

    public_key: str

    def unusable(self, binding: Binding, seals: Sequence[bytes]) -> list[int]: ...

    def summed_mask(self, binding: Binding, seals: Sequence[bytes]) -> bytes: ...

    def keep(self, study: str, marks: Sequence[str]) -> None: ...

    def record(self, study: str) -> Record: ...


class Seals(Message):
    binding: Binding
    seals: list[Annotated[str, Field(pattern=f"^[0-9a-f]{{{2 * SEAL_BYTES}}}$")]] = Field(max_length=LARGEST_GROUP)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if not (0 < self.binding.length <= LONGEST_VECTOR and 0 <= self.binding.noise < 2**56):
            raise ValueError("the length or the noise is out of range")
        return self

    def sealed(self) -> list[bytes]:
        return [bytes.fromhex(seal) for seal in self.seals]


class Unusable(Message):
    places: list[int]
    key: str
    """The key that was tried. A key holder with the wrong store would otherwise call every seal broken."""


class RemoteKeyHolder:
    def __init__(self, url: str, public_key: str, credential: str, *, verify: ssl.SSLContext | bool = True) -> None:
        self.public_key = public_key
        headers = {"Authorization": f"Bearer {credential}"}
        self._http = httpx.Client(
            base_url=checked_url(url),
            headers=headers,
            verify=verify,
            trust_env=False,
            timeout=TIMEOUT,
        )

    def close(self) -> None:
        self._http.close()

    def unusable(self, binding: Binding, seals: Sequence[bytes]) -> list[int]:
        answer = Unusable.model_validate_json(self._ask("POST", "/v1/check", _request(binding, seals)))
        if answer.key != self.public_key:
            raise UnavailableError("The key holder has another key than the one that devices pinned.")
        return answer.places

    def summed_mask(self, binding: Binding, seals: Sequence[bytes]) -> bytes:
        return self._ask("POST", "/v1/sum", _request(binding, seals))

    def keep(self, study: str, marks: Sequence[str]) -> None:
        self._ask("POST", "/v1/marks", {"study": study, "marks": marks})

    def record(self, study: str) -> Record:
        return Record.model_validate_json(self._ask("GET", f"/v1/records/{study}"))

    def _ask(self, method: str, path: str, body: object = None) -> bytes:
        try:
            response = self._http.request(method, path, json=body)
        except httpx.HTTPError as error:
            raise UnavailableError(f"The key holder cannot be reached ({type(error).__name__}).") from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise UnavailableError("The key holder does not accept this coordinator's credential.")
        if not response.is_success:
            raise UnavailableError(f"The key holder answered {response.status_code}: {response.text[:200]}")
        return response.content


def _request(binding: Binding, seals: Sequence[bytes]) -> dict[str, Any]:
    return {"binding": vars(binding), "seals": [seal.hex() for seal in seals]}
