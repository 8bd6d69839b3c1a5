"""What the coordinator asks of the key holder, and the client that asks it over HTTP."""

import ssl
from collections.abc import Sequence
from typing import Annotated, Any, Protocol, Self

import httpx
from pydantic import Field, model_validator

from nightrounds.addresses import checked_url
from nightrounds.errors import UnavailableError
from nightrounds.masking import SEAL_BYTES, Binding
from nightrounds.messages import Message
from nightrounds.operations import LARGEST_GROUP

LONGEST_VECTOR = 10_000_000


class Unmasker(Protocol):
    """A key holder, in this process or behind `RemoteKeyHolder`."""

    public_key: str

    def unusable(self, binding: Binding, seals: Sequence[bytes]) -> list[int]: ...

    def summed_mask(self, binding: Binding, seals: Sequence[bytes]) -> bytes: ...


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
            base_url=checked_url(url), headers=headers, verify=verify, trust_env=False, timeout=60
        )

    def close(self) -> None:
        self._http.close()

    def unusable(self, binding: Binding, seals: Sequence[bytes]) -> list[int]:
        answer = Unusable.model_validate_json(self._ask("/v1/check", binding, seals))
        if answer.key != self.public_key:
            raise UnavailableError("The key holder has another key than the one that devices pinned.")
        return answer.places

    def summed_mask(self, binding: Binding, seals: Sequence[bytes]) -> bytes:
        return self._ask("/v1/sum", binding, seals)

    def _ask(self, path: str, binding: Binding, seals: Sequence[bytes]) -> bytes:
        body: dict[str, Any] = {"binding": vars(binding), "seals": [seal.hex() for seal in seals]}
        try:
            response = self._http.post(path, json=body)
        except httpx.HTTPError as error:
            raise UnavailableError(f"The key holder cannot be reached ({type(error).__name__}).") from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise UnavailableError("The key holder does not accept this coordinator's credential.")
        if not response.is_success:
            raise UnavailableError(f"The key holder answered {response.status_code}: {response.text[:200]}")
        return response.content
