"""The handling of each hook event: report the agent's state, and pass it any new mail."""

import os
import time
from collections.abc import Sequence

from ...actors.adapters.base import Moment
from ...actors.base.fast_imports import json
from ...actors.base.no_mail_file import NoMailFile
from ...actors.base.prompt_markers import PAGE_OPENING, SHORT_HINT
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Json
from .bindings import Binding, lock_bindings
from .mail_claims import MailClaims

_READ_ALREADY = "moot: that mail has been read already."
_DUPLICATE_HOOK_SECONDS = 5
_NOTES_FOR_THE_NEXT_TOOL = ("asking", "delegations", "approvals")
# A hint and a Page arrive as prompts, though no person sent them.
_MOOT_PROMPT_MARKERS = (SHORT_HINT, "moot page", PAGE_OPENING)


class _Mail:
    """Text to pass to the agent, with the receipt that marks its messages read."""

    def __init__(self, text: str = "", receipt: Sequence[Json] = ()) -> None:
        self.text = text
        self.receipt = receipt


class Reporter:
    """The handler of one hook event. Each `Moment` has an `_on_` method."""

    def __init__(self, event: Json, binding: Binding, client: BlockingClient) -> None:
        self.has_gone_idle = False
        self._adapter = binding.adapter
        self._event = event
        self._binding = binding
        self._client = client
        self._claims = MailClaims(binding, client.call)
        self._subagent: str = event.get("agent_id") or ""

    def report(self, moment: Moment) -> None:
        """Confirm the mail that was passed on earlier, and call the handler for `moment`."""
        if self._subagent and moment not in ("asks", "tool-done"):
            return
        if moment != "tool-done":  # a daemon that was killed may have left the flag set
            NoMailFile(self._binding.home, self._binding.session_id).clear_flag()
        if self._adapter.got_no_reply(self._event) and self._claims.attached_earlier(self._event):
            self._claims.turn_ended()
            self._report_state("awaiting", error="api-error")  # The agent dropped the mail too.
            return
        self._confirm_earlier_mail(moment)
        getattr(self, f"_on_{moment.replace('-', '_')}")()

    def _confirm_earlier_mail(self, moment: Moment) -> None:
        """Mark or release claimed mail first, so that a new Page neither repeats nor omits it."""
        # An agent that reports a failed or interrupted turn has kept that turn's prompt.
        if moment in ("tool-done", "turn-over", "failed", "interrupt") and not self._subagent:
            self._claims.model_replied(self._event)
        if moment == "tool-done":
            self._claims.tool_finished(self._event)
        elif moment in ("prompt", "turn-over", "failed", "interrupt", "exit"):
            self._claims.turn_ended()

    def _on_start(self) -> None:
        """Report the session as awaiting, or renew its primer after a compaction."""
        if self._event.get("source") == "compact":  # in mid-turn, and the primer has gone
            self._binding.set_note("primed", False)
        elif self._event.get("source") in ("clear", "resume"):
            self._report_state("awaiting")  # The next run must not resume the old conversation.
        else:
            self._report_state("awaiting", conversation="")  # it has nothing to resume yet
        if self._adapter.primer_moment == "start":
            self._add_context(self._take_primer(), _Mail())

    def _on_prompt(self) -> None:
        """Report the turn's start and attach new mail. Refuse a hint whose mail has been read."""
        self._clear_turn_notes()
        prompt = str(self._event.get("prompt"))
        marker = self._adapter.background_marker
        is_from_background = bool(marker and marker in prompt)
        prompted = not (is_from_background or any(text in prompt for text in _MOOT_PROMPT_MARKERS))
        is_a_hint = SHORT_HINT in prompt and self._is_only_a_hint(prompt)
        # The pager's own Page also arrives as a background task's report, and is not lost then.
        is_task_report = is_from_background and not is_a_hint
        if SHORT_HINT in prompt:
            self._binding.update_note("hinted", lambda times: [*(times or ())[-1:], time.time()])
        # Keep mail that the prompt itself carries off the new Page. Its earlier claim is gone if
        # the daemon has restarted, or if another pager reported the agent idle before this turn.
        if receipts := self._claims.receipts_in_prompt(self._event):
            self._report_state("working")  # mail can be claimed only during a turn
            self._claims.claim(receipts)
        mail = self._fetch_mail("working", interrupted=not is_task_report, prompted=prompted)
        if is_a_hint and not mail.text and not self._may_be_duplicate_hook():
            self._report_state("awaiting")
            self._write_output(self._adapter.refuse_prompt(_READ_ALREADY), _Mail())
        else:
            primer = self._take_primer() if self._adapter.primer_moment == "prompt" else ""
            self._add_context(primer, mail)

    def _is_only_a_hint(self, prompt: str) -> bool:
        import re  # Most prompts do not get here, and it is slow to import.

        pattern = self._adapter.hint_pattern.replace("{hint}", SHORT_HINT)
        return bool(re.fullmatch(pattern, prompt.strip()))

    def _may_be_duplicate_hook(self) -> bool:
        """Return whether a second copy of this hook may have attached the same hint's mail."""
        times = self._binding.update_note("hinted", lambda times: times)
        return len(times) > 1 and times[-1] - times[0] < _DUPLICATE_HOOK_SECONDS

    def _on_asks(self) -> None:
        """Report `needs-input` if a dialog has really opened, and start watching for its answer."""
        from .dialog_watcher import start_watcher

        # A headless run asks only through an approval, which sets the state itself.
        is_headless = self._client.call("session.show", {})["mode"] == "headless"
        if is_headless or not self._adapter.asks_a_person(self._event, self._binding.pid):
            return
        if self._adapter.may_repeat_dialog(self._event) and self._binding.notes.get("asking"):
            self._report_state("needs-input")
            return
        self._binding.update_note("asking", lambda asking: [*(asking or ()), self._subagent])
        self._report_state("needs-input")
        start_watcher(self._event, self._binding)

    def _on_delegates(self) -> None:
        self._binding.update_note("delegations", lambda number: (number or 0) + 1)

    def _on_tool_done(self) -> None:
        """Report the state after a tool call, and attach new mail unless a subagent may get it."""
        is_a_delegation = self._event.get("tool_name") == self._adapter.subagent_tool
        if is_a_delegation and self._binding.notes.get("delegations"):
            self._binding.update_note("delegations", lambda number: max(0, number - 1))
        had_asked = self._close_dialog()
        state = self._state_unless_asking("working")
        # If the agent does not mark a subagent's hooks, any may be one's while a subagent runs.
        if self._subagent or self._binding.notes.get("delegations"):
            if had_asked:
                self._report_state(state)
            else:
                self._client.call(
                    "whoami", {}
                )  # This counts as activity while the parent is silent.
        elif state == "working":
            mail = self._fetch_mail(state)
            self._add_context("", mail)
            # An agent that was started by hand may serve several sessions from one process.
            if not (mail.text or (self._adapter.shares_its_process and self._binding.ends_session)):
                self._enable_no_mail_shortcut()
        else:
            self._report_state(state)

    def _enable_no_mail_shortcut(self) -> None:
        """Let later tool hooks stop in their shell while there is no mail, unless work is left."""
        with lock_bindings(self._binding.home):
            binding = Binding.read(self._binding.home, self._binding.conversation)
            has_work = binding and any(map(binding.notes.get, _NOTES_FOR_THE_NEXT_TOOL))
            if binding and not has_work and self._claims.is_empty:
                binding.link_no_mail_flag(NoMailFile(binding.home, binding.session_id).path)

    def _on_turn_over(self) -> None:
        """Keep the turn going with any new mail, or else report the agent idle."""
        if self._claims.has_attached_to(self._event):
            return  # the turn goes on
        self._close_dialog()
        continued = self._binding.notes.get("continued") or 0
        state = self._state_unless_asking("awaiting")
        mail = _Mail()
        if continued < self._adapter.most_continuations and state == "awaiting":
            mail = self._fetch_mail(state)
        else:
            self._report_state(state)
        self._binding.set_note("continued", continued + 1 if mail.text else 0)
        if not mail.text:
            return
        if mail.text == self._adapter.mail_pointer and self._event.get("stop_hook_active"):
            self._report_state("awaiting")  # It may have ignored the pointer, so let a wake retry.
        else:
            self._write_output(self._adapter.continue_turn(mail.text, self._event), mail)

    def _on_failed(self) -> None:
        """Report what kind of failure ended the turn, with the agent's own report of it."""
        from ...actors.adapters.base.failures import classify
        from ..spawning.last_words import with_safe_last_words

        # After a failure, the last message is the agent's and not the model's.
        report = self._event.get("last_assistant_message") or self._event.get("error_details")
        failure = classify(str(report or ""), name=self._event.get("error"))
        record = with_safe_last_words(failure.record(), os.environ)
        words, resets_at = record["last_words"], record["resets_at"]
        self._report_state("awaiting", error=failure.label, last_words=words, resets_at=resets_at)

    def _on_interrupt(self) -> None:
        self._clear_turn_notes()
        self._binding.set_note("interrupted", True)
        self._report_state("awaiting")

    def _on_exit(self) -> None:
        """Report the exit and remove the binding, unless the agent only changes conversation."""
        if self._event.get("reason") not in ("clear", "resume"):
            self._report_state(
                "finished" if self._binding.ends_session else "awaiting", conversation=""
            )
            self._binding.remove()

    def _clear_turn_notes(self) -> None:
        for note in ("asking", "delegations", "continued", "woken", "interrupted"):
            self._binding.set_note(note, None)

    def _close_dialog(self) -> bool:
        """Record that this agent's or subagent's dialog is closed. Return whether it had one."""
        if self._subagent not in (self._binding.notes.get("asking") or ()):
            return False
        self._binding.update_note(
            "asking", lambda all: [a for a in all or () if a != self._subagent]
        )
        return True

    def _state_unless_asking(self, state: str) -> str:
        """Return `state`, or `needs-input` while a hint's Enter could answer an open dialog."""
        return "needs-input" if self._binding.notes.get("asking") else state

    def _take_primer(self) -> str:
        """Return the primer, or "" if this conversation has already had it."""
        if self._binding.notes.get("primed") or self._binding.update_note("primed", lambda _: True):
            return ""
        from .primer import primer

        return primer(self._binding.session_name)

    def _report_state(self, state: str, **more: object) -> Json:
        """Send `session.report`, and return its result, which may be a Page."""
        params = {"state": state, "conversation": self._binding.conversation} | more
        page = self._client.call("session.report", params)
        self.has_gone_idle = state == "awaiting" and not page["receipt"]
        return page

    def _fetch_mail(self, state: str, *, interrupted: bool = False, **more: object) -> _Mail:
        """Report the state, and return any mail that must be repeated, followed by new mail."""
        lost = self._claims.take_lost(self._event, interrupted=interrupted)
        has_room = len(lost.encode()) <= self._adapter.bytes_beside_page
        page = self._report_state("working" if lost else state, page=has_room, **more)
        new = page["text"] if page["receipt"] else ""
        text = "\n\n".join(filter(None, [lost, new]))
        if self._adapter.arrives_exactly(text, self._event):
            return _Mail(text, page["receipt"])
        return _Mail(lost or self._adapter.mail_pointer)

    def _add_context(self, primer: str, mail: _Mail) -> None:
        if text := "\n\n".join(filter(None, [primer, mail.text])):
            self._write_output(self._adapter.add_context(text, self._event), mail)

    def _write_output(self, output: Json, mail: _Mail) -> None:
        """Print the hook's output for the agent, and record the mail that it carries."""
        print(json.dumps(output), flush=True)
        if mail.text not in ("", self._adapter.mail_pointer):
            # Another hook may block a prompt, and so drop the mail with it.
            is_prompt = self._adapter.events[self._event["hook_event_name"]] == "prompt"
            droppable = is_prompt or self._adapter.drops_unanswered_input
            self._claims.attach(mail.text, mail.receipt, self._event, droppable=droppable)
