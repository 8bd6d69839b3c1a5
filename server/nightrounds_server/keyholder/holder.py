"""The key holder's rules and its store."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from nightrounds.errors import InputError
from nightrounds.masking import SEED_BYTES, Binding, Words, keystream, mask, open_seal
from nightrounds_server.keyholder.wire import Record
from nightrounds_server.refusals import RefusalError

FORMAT = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS identity (id INTEGER PRIMARY KEY CHECK (id = 1), private_key BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS used_seeds (fingerprint BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sums (request BLOB PRIMARY KEY, noise_seed BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS rounds (study TEXT, round TEXT, kind TEXT, PRIMARY KEY (study, round, kind)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (study TEXT, mark TEXT, PRIMARY KEY (study, mark)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class KeyHolder:
    """`noise_source` gives random bytes. Only an emulation that must repeat passes anything but the default."""

    def __init__(self, folder: Path, *, noise_source: Callable[[int], bytes] = os.urandom) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / "keyholder.db"
        path.touch(mode=0o600)
        self._noise_source, self._lock = noise_source, threading.Lock()
        self._db = sqlite3.connect(path, timeout=30, check_same_thread=False, isolation_level="IMMEDIATE")
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise InputError(f"{path} has format {found}, and this release reads {FORMAT}. Upgrade.")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" + SCHEMA)
        with self._db:
            fresh = X25519PrivateKey.generate().private_bytes_raw()
            self._db.execute("INSERT OR IGNORE INTO identity VALUES (1, ?)", [fresh])
        (private,) = self._db.execute("SELECT private_key FROM identity").fetchone()
        self._key = X25519PrivateKey.from_private_bytes(private)
        self.public_key = self._key.public_key().public_bytes_raw().hex()
        self._checked: tuple[Binding | None, dict[bytes, bytes | None]] = None, {}

    def close(self) -> None:
        self._db.close()

    def unusable(self, binding: Binding, seals: Sequence[bytes]) -> list[int]:
        """The places of seals that do not open under this binding, or whose seed is not new."""
        opened = {seal: open_seal(seal, binding, self._key) for seal in seals}
        seen: set[bytes] = set()
        places = []
        with self._lock:
            self._checked = binding, opened  # the sums come next, and opening is most of their cost
            for place, seed in enumerate(opened[seal] for seal in seals):
                if seed is None or seed in seen or self._is_used(seed):
                    places.append(place)
                else:
                    seen.add(seed)
        return places

    def summed_mask(self, binding: Binding, seals: Sequence[bytes]) -> bytes:
        """The group's masks less the noise, so that subtracting it from the uploads leaves their noisy sum."""
        if len(seals) < binding.minimum_cohort:
            raise RefusalError(409, "small_group", f"These seals need a group of {binding.minimum_cohort} or more.")
        with self._lock:
            known = self._checked[1] if self._checked[0] == binding else {}
            opened = [known.pop(seal, None) or open_seal(seal, binding, self._key) for seal in seals]
            seeds = sorted(seed for seed in opened if seed)
            if len(seeds) < len(seals):
                raise RefusalError(409, "broken_seal", "A seal is broken, or belongs to another round.")
            noise_seed = self._commit(binding, seeds)
        total = np.zeros(binding.length, binding.word)
        for seed in seeds:
            total += mask(seed, binding)
        return (total - _noise(noise_seed, binding) if binding.noise else total).tobytes()

    def keep(self, study: str, marks: Sequence[str]) -> None:
        with self._lock, self._db:
            self._db.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", [(study, mark) for mark in marks])

    def record(self, study: str) -> Record:
        with self._lock:
            marks = self._db.execute("SELECT mark FROM marks WHERE study = ?", [study]).fetchall()
            rounds = self._db.execute(
                "SELECT kind, count(*) FROM rounds WHERE study = ? GROUP BY 1", [study]
            ).fetchall()
        return Record(marks=[mark for (mark,) in marks], rounds=dict(rounds))

    def _commit(self, binding: Binding, seeds: list[bytes]) -> bytes:
        """Records the sum before it is given, and returns the seed of its noise: the same one for a repeat."""
        request = hashlib.sha256(binding.info() + b"\n" + b"".join(seeds)).digest()
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")  # another worker may be asked for the same sum at the same time
                if earlier := self._db.execute("SELECT noise_seed FROM sums WHERE request = ?", [request]).fetchone():
                    return earlier[0]
                noise_seed = self._noise_source(SEED_BYTES)
                self._db.executemany("INSERT INTO used_seeds VALUES (?)", [[_fingerprint(seed)] for seed in seeds])
                self._db.execute("INSERT INTO sums VALUES (?, ?)", [request, noise_seed])
                unmasked = [binding.study, binding.round, binding.kind]
                self._db.execute("INSERT OR IGNORE INTO rounds VALUES (?, ?, ?)", unmasked)
        except sqlite3.IntegrityError:
            raise RefusalError(409, "seed_reused", "A seed is in this group twice, or was in another sum.") from None
        return noise_seed

    def _is_used(self, seed: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM used_seeds WHERE fingerprint = ?", [_fingerprint(seed)]).fetchone())


def _fingerprint(seed: bytes) -> bytes:
    return hashlib.sha256(seed).digest()[:16]


def _noise(seed: bytes, binding: Binding) -> Words:
    """Box-Muller over a keystream. The signal is whole steps, so rounding the noise to them is only post-processing."""
    bits = np.frombuffer(keystream(seed, 16 * binding.length), "<u8").reshape(2, -1)
    radius, angle = (bits + 0.5) / 2.0**64
    normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return np.rint(normal * binding.noise).astype(np.int64).astype(binding.word)
