"""Both clients against docs/protocol-vectors.json, whose keystreams came from OpenSSL's command line."""

import json

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from nightrounds import masking, messages
from nightrounds.sessions import session_of
from nightrounds_server.web.device_routes import router
from tests.conftest import ROOT

VECTORS = json.loads((ROOT / "docs" / "protocol-vectors.json").read_text())
TERMS = VECTORS["terms"]
each_upload = pytest.mark.parametrize("case", VECTORS["uploads"], ids=lambda case: case["assignment"]["kind"])


def binding(case):
    round_id, kind, bundles = (case["assignment"][name] for name in ("round", "kind", "bundles"))
    model = masking.model_name([messages.Files(**files) for files in bundles])
    pinned = TERMS["minimum_cohort"], TERMS["noise"][kind]
    return masking.Binding(TERMS["study"], round_id, kind, len(case["vector"]), model, *pinned)


def in_python(call, case=None, days=()):
    if call == "sessions":
        return [session_of(day) for day in days]
    bound, vector = binding(case), case["vector"]
    return {
        "info": bound.info().decode(),
        "masked": (masking.to_fixed(vector, bound) + masking.mask(bytes.fromhex(case["seed"]), bound)).tobytes().hex(),
        "upload": masking.masked_upload(vector, bound, TERMS["keyholder_key"]).hex(),
    }[call]


@pytest.fixture
def calculate(request, language):
    if language == "python":
        return in_python
    puppet = request.getfixturevalue("puppet")
    return lambda call, case=None, days=(): puppet(call, terms=TERMS, days=days, **case or {})


def opened(upload, case):
    """The seed, and the fixed-point numbers under its mask."""
    seal, words, bound = bytes.fromhex(upload)[:80], bytes.fromhex(upload)[80:], binding(case)
    key = X25519PrivateKey.from_private_bytes(bytes.fromhex(VECTORS["keyholder_private_key"]))
    seed = masking.SUITE.decrypt(seal, key, case["info"].encode())
    return seed, (np.frombuffer(words, bound.word) - masking.mask(seed, bound)).view(
        f"<i{bound.word.itemsize}"
    ).tolist()


def test_days_fall_in_their_sessions(calculate):
    cases = VECTORS["sessions"]
    assert calculate("sessions", days=[case["day"] for case in cases]) == [case["session"] for case in cases]


@each_upload
def test_the_binding_and_the_masked_words_are_these_bytes(calculate, case):
    assert calculate("info", case) == case["info"]
    assert calculate("masked", case) == case["masked"]


@each_upload
def test_an_upload_opens_with_the_key_holders_key_and_never_repeats_a_seed(calculate, case):
    uploads = [case["another_upload"], calculate("upload", case), calculate("upload", case)]
    seeds, numbers = zip(*(opened(upload, case) for upload in uploads), strict=True)
    assert list(numbers) == [case["fixed"]] * 3
    assert len(set(seeds)) == 3


def test_the_protocol_page_names_every_route_field_and_obstacle():
    page = (ROOT / "docs" / "protocol.md").read_text()
    kinds = [kind for kind in vars(messages).values() if isinstance(kind, type) and issubclass(kind, messages.Message)]
    names = [f"{method} {route.path}" for route in router.routes for method in route.methods]
    names += [*messages.Obstacle.__args__, *(name for kind in kinds for name in kind.model_fields)]
    assert [name for name in names if f"`{name}`" not in page] == []
