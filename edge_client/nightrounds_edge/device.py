"""`Device`: all that a host app calls. Any thread or process may use the same folder."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from nightrounds.addresses import Invitation, checked_url
from nightrounds.bundle import Bundle, Floats, Manifest
from nightrounds.errors import InputError, UnavailableError
from nightrounds.messages import Enrol, News, RiskReport, Sync, Terms
from nightrounds.sessions import day_number, session_counts, session_of
from nightrounds_edge.bundles import Bundles
from nightrounds_edge.conditions import Conditions
from nightrounds_edge.link import Link, RefusedError
from nightrounds_edge.risk import Risk, assess
from nightrounds_edge.shelf import FolderShelf, MemoryShelf, Shelf
from nightrounds_edge.store import Memory, Store
from nightrounds_edge.turn import TRAINING, Outcome, Turn
from nightrounds_edge.work import Records, Rows, Series, predict, refit, rows_of

if TYPE_CHECKING:
    import httpx

OWNER = ""
"""The participant of a device that holds only one."""
RELEASED = "released"
SYNC_SECONDS = 12 * 3600
LONGEST_BACK_OFF = 4 * 3600


def local_now() -> datetime:
    return datetime.now().astimezone()


def never_eligible() -> Conditions:
    return Conditions(idle=False, charging=False, unmetered=False)


class Device:
    """`clock` gives the participant's local time. `until` ends every series there, when a log is being replayed."""

    def __init__(
        self,
        folder: Path | str | None,
        *,
        conditions: Callable[[], Conditions] = never_eligible,
        clock: Callable[[], datetime] = local_now,
        on_band_change: Callable[[Risk], object] | None = None,
        http: "httpx.Client | None" = None,
        shelf: Shelf | None = None,
        jitter: Random | None = None,
        until: date | None = None,
    ) -> None:
        self.store = Store(None if folder is None else Path(folder))
        self._bundles = Bundles(shelf or (MemoryShelf() if folder is None else FolderShelf(Path(folder, "files"))))
        self._conditions, self._clock, self._on_band_change = conditions, clock, on_band_change
        self._http, self._owns_http, self._jitter, self._until = http, http is None, jitter or Random(), until

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()
        if self._http and self._owns_http:
            self._http.close()

    def enrol(
        self,
        invitation: Invitation | str,
        *,
        train: bool = True,
        share_risk: bool = False,
        ca_file: Path | str | None = None,
    ) -> Terms:
        """Joins a study by its link, and pins the terms. If the reply is lost, call this again."""
        invitation = Invitation.from_link(invitation) if isinstance(invitation, str) else invitation
        url, memory = checked_url(invitation.url), self.store.memory()
        if memory.withdrawing:
            self._finish_withdrawal(memory)
            memory = self.store.memory()
        if memory.terms:
            raise InputError(f"This device is already enrolled in {memory.terms.name!r}. Withdraw first.")
        token = memory.token if memory.url == url and memory.token else secrets.token_hex(32)
        try:
            request = Enrol(code=invitation.code.strip(), token=token)
        except ValueError:
            raise InputError("An enrolment code is four groups of four letters and digits.") from None
        terms = self._link(
            self.store.remember(url=url, token=token, authority=ca_file and Path(ca_file).read_text())
        ).ask("POST", "/v1/enrol", request, Terms)
        if invitation.key not in (None, terms.keyholder_key):
            raise InputError("The coordinator names another key holder than the invitation does. Tell the study.")
        self.store.remember(terms=terms, trains=train, shares_risk=share_risk)
        with suppress(UnavailableError):  # enrolled all the same; the next call syncs
            self.sync()
        return terms

    def consent(self, *, train: bool | None = None, share_risk: bool | None = None) -> None:
        """Takes effect here at once. The coordinator hears now or, if the device is offline, at the next sync."""
        with self.store.transaction():
            memory = self.enrolment()
            if train is False:
                self.store.drop_upload()
            self.store.remember(
                trains=memory.trains if train is None else train,
                shares_risk=memory.shares_risk if share_risk is None else share_risk,
                synced_at=0,
            )
        with suppress(UnavailableError):
            self.sync()

    def withdraw(self) -> bool:
        """Erases everything here at once. False if the coordinator could not be told yet: `work` goes on trying."""
        memory = self.store.memory()
        self.store.erase(
            url=memory.url, token=memory.token, authority=memory.authority, withdrawing=memory.token is not None
        )
        self._bundles.keep_only(None)
        try:
            self._finish_withdrawal(memory)
        except UnavailableError:
            return False
        return True

    def log(self, at: date | None = None, *, participant: str = OWNER) -> None:
        """Records one event, durably. Only its local date is kept: that of `at` as given, or today's."""
        self.store.add_event(participant, day_number(at or self._clock()))

    def import_history(self, events: Iterable[date | int], *, participant: str = OWNER) -> None:
        """Earlier events, as dates or day numbers. Importing the same history again changes nothing."""
        days = Counter(day_number(event) if isinstance(event, date) else int(event) for event in events)
        self.store.import_events(participant, days)

    def add_rows(self, x: ArrayLike, labels: Sequence[str], *, participant: str = OWNER) -> None:
        """Labelled rows for the `table` task, with the study's features in order."""
        bundle = self._bundles.untrained(self._news().manifest)
        rows, classes = _checked_rows(bundle, x), bundle.manifest.recipe.classes
        if unknown := sorted(set(map(str, labels)) - set(classes)):
            raise InputError(f"{unknown[0]!r} is not one of the study's classes: {', '.join(classes)}.")
        if len(labels) != len(rows):
            raise InputError(f"Expected {len(rows)} labels, one for each row, and got {len(labels)}.")
        self.store.add_records(participant, rows, [classes.index(str(label)) for label in labels])

    import_rows = add_rows

    def participants(self) -> list[str]:
        return self.store.participants(self.manifest().recipe.task)

    def manifest(self) -> Manifest:
        return self._bundles.untrained(self._news().manifest).manifest

    def forget(self, participant: str) -> None:
        """Erases one of a silo's participants."""
        self.store.erase_participant(participant)

    def risk(self, *, participant: str = OWNER) -> Risk:
        """Needs no network."""
        news = self._news()
        bundle, release = self._bundles.current(news), news.release
        if bundle.manifest.recipe.task != "dropout":
            raise InputError("This study classifies rows, and has no dropout risk. Ask for probabilities.")
        embedding = self.store.embeddings(RELEASED, [participant], bundle.manifest.recipe.network.embedding)
        risk = assess(bundle, self._counts(participant), embedding, bands=news.policy.bands, released=bool(release))
        if release and risk.state == "scored":
            return replace(risk, release=release.version, released_at=release.released_at, standing=release.standing)
        return risk

    def probabilities(self, x: ArrayLike, *, participant: str = OWNER) -> list[dict[str, float]]:
        """Each row's probability of each class, for the `table` task. Needs no network."""
        news = self._news()
        if news.release is None:
            raise UnavailableError("The study has not released a model yet.")
        bundle = self._bundles.current(news)
        recipe, rows = bundle.manifest.recipe, _checked_rows(bundle, x)
        embedding = self.store.embeddings(RELEASED, [participant], recipe.network.embedding)
        unlabelled = rows_of(bundle, [Records(rows, np.zeros(len(rows), np.int64))])
        predicted = predict(bundle, unlabelled, embedding)
        return [dict(zip(recipe.classes, row, strict=True)) for row in predicted.tolist()]

    def sync(self) -> None:
        """The light call, whatever the conditions: fetches the release, and reports the risk if that was agreed."""
        memory = self.store.memory()
        if memory.withdrawing:
            self._finish_withdrawal(memory)
            return
        link = self._link(self.enrolment())
        try:
            if memory.may_be_listed and not memory.shares_risk:
                link.send("DELETE", "/v1/risk")
                self.store.remember(may_be_listed=False)
            news = link.ask("POST", "/v1/sync", Sync(obstacles=list(memory.obstacles)), News)
        except RefusedError as refusal:
            self._erase_if_withdrawn(refusal)
            raise
        self._bundles.untrained(news.manifest, link)
        bundle = self._bundles.current(news, link)
        with self.store.transaction():
            self.enrolment()  # another thread may have withdrawn meanwhile
            if news.release and (width := bundle.manifest.recipe.network.embedding):
                people, rows = self._rows(bundle)
                fitted = refit(bundle, rows, self.store.embeddings(TRAINING, people, width), news.release.version)
                self.store.save_embeddings(RELEASED, people, fitted)
            self.store.remember(news=news, obstacles=())
        if memory.news and (memory.news.release, memory.news.manifest) != (news.release, news.manifest):
            self._bundles.keep_only(news)
        if bundle.manifest.recipe.task == "dropout":
            self._pass_on_risk(link)
        self.store.remember(synced_at=self._clock().timestamp())

    def work(self) -> Outcome:
        """Syncs if that is due, and takes a turn at training if the conditions allow. Says when to call again."""
        try:
            outcome = self._work()
        except RefusedError as refusal:
            if self._erase_if_withdrawn(refusal):
                return Outcome("withdrawn", SYNC_SECONDS, str(refusal))
            return self._back_off(refusal)
        except UnavailableError as error:
            return self._back_off(error)
        if outcome.state != "not_eligible":
            self.store.remember(failures=0)
        return outcome

    def _work(self) -> Outcome:
        memory = self.store.memory()
        if memory.withdrawing:
            self._finish_withdrawal(memory)
            return Outcome("withdrawn", SYNC_SECONDS)
        if not 0 <= self._clock().timestamp() - self.enrolment().synced_at < SYNC_SECONDS or not memory.news:
            self.sync()
        memory = self.enrolment()
        assert memory.terms is not None
        parts = self.store, self._bundles, self._link(memory), memory.terms, self._news()
        return Turn(*parts, self._conditions, self._clock, self._rows, self._sync_if_possible).take()

    def _sync_if_possible(self) -> None:
        self.store.remember(synced_at=0)
        with suppress(UnavailableError):
            self.sync()

    def _back_off(self, error: Exception) -> Outcome:
        failures = self.store.memory().failures
        with suppress(UnavailableError):  # the failure may be a full disk
            self.store.remember(failures=min(failures + 1, 20))
        return Outcome("offline", min(60 * 2**failures, LONGEST_BACK_OFF) * self._jitter.uniform(0.5, 1), str(error))

    def _pass_on_risk(self, link: Link) -> None:
        memory = self.store.memory()
        if not (memory.shares_risk or self._on_band_change):
            return
        risk = self.risk()
        if self._on_band_change and risk.band != memory.band:
            self._on_band_change(risk)
            self.store.remember(band=risk.band)
        if self.store.memory().shares_risk:
            self.store.remember(may_be_listed=True)
            link.send(
                "PUT", "/v1/risk", RiskReport(state=risk.state, risk=risk.risk, band=risk.band, release=risk.release)
            )

    def _finish_withdrawal(self, memory: Memory) -> None:
        try:
            if memory.token:
                self._link(memory).send("DELETE", "/v1/enrolment")
        except RefusedError as refusal:
            if refusal.error not in ("withdrawn", "unknown_device"):
                raise
        self.store.remember(url=None, token=None, withdrawing=False)

    def _erase_if_withdrawn(self, refusal: RefusedError) -> bool:
        """The operator has withdrawn this participant. A merely unknown token erases nothing."""
        if refusal.error == "withdrawn":
            self.store.erase()
            self._bundles.keep_only(None)
        return refusal.error == "withdrawn"

    def _counts(self, participant: str) -> Floats:
        today = self._clock().date()
        days, events = self.store.events(participant).T
        return session_counts(days, session_of(day_number(min(today, self._until or today))), events)

    def _rows(self, bundle: Bundle) -> tuple[list[str], Rows]:
        task = bundle.manifest.recipe.task
        people = self.store.participants(task)
        if task == "dropout":
            return people, rows_of(bundle, [Series(self._counts(name)) for name in people])
        return people, rows_of(bundle, [Records(*self.store.records(name)) for name in people])

    def enrolment(self) -> Memory:
        memory = self.store.memory()
        if memory.terms is None:
            raise InputError("This device is not enrolled in a study.")
        return memory

    def _news(self) -> News:
        news = self.enrolment().news
        if news is None:
            raise UnavailableError("This device has not fetched the study's recipe yet. It needs to sync once.")
        return news

    def _link(self, memory: Memory) -> Link:
        import httpx

        assert memory.url is not None
        assert memory.token is not None
        import ssl

        verify = (
            ssl.create_default_context(cadata=memory.authority) if memory.authority else memory.url.startswith("https")
        )
        self._http = self._http or httpx.Client(timeout=60, trust_env=False, verify=verify)
        return Link(self._http, memory.url, memory.token)


def _checked_rows(bundle: Bundle, x: ArrayLike) -> Floats:
    if bundle.manifest.recipe.task != "table":
        raise InputError("This study learns from an activity log, and takes no rows. Log events instead.")
    rows, features = np.atleast_2d(np.asarray(x, np.float32)), bundle.manifest.features
    if rows.shape[1:] != (len(features),):
        raise InputError(f"Expected rows of {len(features)} features, and got the shape {list(rows.shape)}.")
    if not np.isfinite(rows).all():
        raise InputError("A row holds a missing or infinite number.")
    return rows
