"""Enrolment, consent and withdrawal. Each test runs over both clients."""

import json

import pytest

from nightrounds.errors import InputError, UnavailableError
from nightrounds.sessions import day_number


def pseudonyms(scene):
    return {row.pseudonym for row in scene.rows("participants")}


def test_a_lost_reply_does_not_waste_the_code(scene):
    subject, link = scene.client(), scene.link()
    with scene.relay.losing_replies("/enrol"), pytest.raises(UnavailableError):
        subject.enrol(link)
    subject.enrol(link)
    assert scene.status()["enrolled"] == 1
    with pytest.raises(InputError, match="mistyped, used or expired"):
        scene.client().enrol(link)
    with pytest.raises(InputError, match="already"):
        subject.enrol(scene.link("another"))


def test_a_key_holder_other_than_the_invitations_is_refused(scene):
    subject = scene.client()
    with pytest.raises(InputError, match="another key holder"):
        subject.enrol(scene.link(key="ab" * 32))
    with pytest.raises(InputError, match="not enrolled"):
        subject.sync()


def test_nothing_but_the_agreed_risk_is_shared(scene):
    subject = scene.member()
    subject.sync()
    assert "PUT" not in [each.method for each in scene.relay.sent("/risk")]
    subject.consent(train=True, share_risk=True)
    report = json.loads(scene.relay.sent("/risk")[-1].body)
    assert {name: value for name, value in report.items() if value} == {"state": "rule", "band": subject.risk().band}
    assert [row.band for row in scene.rows("risks")] == [report["band"]]


def test_a_shared_risk_follows_an_imported_history(scene):
    subject = scene.client()
    subject.enrol(scene.link(), share_risk=True)
    assert [row.state for row in scene.rows("risks")] == ["too_early"]
    subject.import_history([day_number(scene.now.date()) - 30])
    subject.work()
    assert [row.state for row in scene.rows("risks")] == ["rule"]


def test_the_end_of_sharing_reaches_the_coordinator_after_time_offline(scene):
    subject = scene.member(share_risk=True)
    with scene.relay.losing_requests():
        subject.consent(train=True, share_risk=False)
    assert scene.rows("risks")
    subject.work()
    assert not scene.rows("risks")


def test_the_end_of_training_drops_a_saved_upload(scene):
    subject = scene.with_subject()
    with scene.relay.losing_requests("/upload"):
        subject.work()
    subject.consent(train=False, share_risk=False)
    assert subject.work().reason == "no_consent"
    assert scene.state.round.received == 0


def test_withdrawal_erases_both_sides_and_takes_back_an_open_upload(scene):
    subject = scene.with_subject(share_risk=True)
    subject.work()
    token = scene.relay.exchanges[0].headers["authorization"].split()[1].encode()
    halves = token[:32], token[32:]  # a database may split it between two pages
    assert any(half in subject.stored() for half in halves)
    assert subject.withdraw() is True
    assert "subject" not in pseudonyms(scene)
    assert not scene.rows("risks")
    assert scene.state.round.received == 0
    assert not any(half in subject.stored() for half in halves)
    assert subject.log() is False
    scene.advance(days=14)
    subject.enrol(scene.link("again"))
    assert subject.risk().state == "too_early"


@pytest.mark.parametrize("loss", ["losing_requests", "losing_replies"])
def test_withdrawal_offline_erases_at_once_and_tells_the_coordinator_later(scene, loss):
    subject, name = scene.member(), scene.study.name.encode()
    assert name in subject.stored()
    with getattr(scene.relay, loss)("/enrolment"):
        assert subject.withdraw() is False
    assert name not in subject.stored()
    assert subject.work().state == "withdrawn"
    assert not pseudonyms(scene)


def test_a_device_erases_itself_when_the_operator_has_withdrawn_it(scene):
    subject = scene.with_subject()
    scene.call("operator", "POST", "/v1/withdrawals", json={"pseudonym": "subject"}).raise_for_status()
    assert subject.work().state == "withdrawn"
    subject.enrol(scene.link("again"))
    assert subject.risk().state == "too_early"


def test_a_replacement_that_does_not_share_takes_the_old_phones_risk_off_the_list(scene):
    scene.member(share_risk=True)
    scene.client().enrol(scene.link(replacement=True))
    assert not scene.rows("risks")


def test_a_revoked_device_keeps_its_events_and_enrols_again_under_its_pinned_terms(scene):
    with scene.relay.editing("/enrol", lambda terms: terms.update(budget=1)):
        subject = scene.with_subject()
    assert subject.work().state == "contributed"
    scene.call("operator", "POST", "/v1/revocations", json={"pseudonym": "subject"}).raise_for_status()
    with pytest.raises(InputError, match="not enrolled"):
        subject.sync()
    subject.enrol(scene.link(replacement=True))
    assert subject.risk().state == "rule"
    assert subject.work().reason == "budget_spent"


def test_a_history_that_overlaps_what_was_logged_counts_once(scene):
    subject, monday = scene.client(), day_number(scene.now.date()) - scene.now.weekday()
    scene.advance(days=-scene.now.weekday() + 7)
    subject.log()
    for _ in range(2):
        subject.import_history([monday, monday, monday + 4, monday + 7])
    subject.log()
    with pytest.raises(InputError, match="cannot be dated"):
        subject.import_history([monday + 1, 0])
    scene.advance(days=49)
    subject.enrol(scene.link())
    scene.enrol(3)
    scene.assert_holds(subject, [2, 1, 2] + [0] * 13)
