"""What a hook tells the daemon at each moment, and what it tells the agent."""

import time
from collections.abc import Sequence

from ...actors.adapters.base import Moment
from ...actors.base.fast_imports import json
from ...actors.base.no_mail_file import NoMailFile
from ...actors.base.prompt_markers import PAGE_OPENING, SHORT_HINT
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Json
from .bindings import Binding, Lock
from .mail_claims import MailClaims

_READ_ALREADY = "moot: that mail has been read already."
_TWIN_SECONDS = 5
_NOTES_FOR_THE_NEXT_TOOL = ("asking", "delegations", "approvals")
# A hint and a Page arrive as prompts, though no person sent them.
_NOT_A_PERSONS_WORDS = (SHORT_HINT, "moot page", PAGE_OPENING)


class _Mail:
    def __init__(self, text: str = "", receipt: Sequence[Json] = ()) -> None:
        self.text = text
        self.receipt = receipt


class Reporter:
    def __init__(self, event: Json, binding: Binding, link: BlockingClient) -> None:
        self.has_gone_idle = False
        self._adapter = binding.adapter
        self._event = event
        self._binding = binding
        self._link = link
        self._handover = MailClaims(binding, link.call)
        self._subagent: str = event.get("agent_id") or ""

    def report(self, moment: Moment) -> None:
        if self._subagent and moment not in ("asks", "tool-done"):
            return
        if moment != "tool-done":  # a daemon that was killed may have left one
            NoMailFile(self._binding.home, self._binding.session_id).end()
        if self._adapter.got_no_reply(self._event) and self._handover.awaits_a_reply(self._event):
            self._handover.turn_ended()
            self._tell("awaiting", error="api-error")  # The mail was dropped with the prompt.
            return
        self._settle_earlier_mail(moment)
        {
            "start": self._start,
            "prompt": self._prompt,
            "asks": self._asks,
            "delegates": self._delegates,
            "tool-done": self._tool_done,
            "turn-over": self._turn_over,
            "failed": self._failed,
            "idle": self._idle,
            "exit": self._exit,
        }[moment]()

    def _settle_earlier_mail(self, moment: Moment) -> None:
        """This comes first, so that a Page neither repeats nor omits what a command printed."""
        # An agent that reports a failed or interrupted turn has kept that turn's prompt.
        if moment in ("tool-done", "turn-over", "failed", "idle") and not self._subagent:
            self._handover.model_replied(self._event)
        if moment == "tool-done":
            self._handover.tool_finished(self._event)
        elif moment in ("prompt", "turn-over", "failed", "idle", "exit"):
            self._handover.turn_ended()

    def _start(self) -> None:
        if self._event.get("source") == "compact":  # in mid-turn, and the primer has gone
            self._binding.note("primed", False)
        elif self._event.get("source") in ("clear", "resume"):
            self._tell("awaiting")  # the next run must not bring back the one that was left
        else:
            self._tell("awaiting", conversation="")  # it has nothing to resume yet
        if self._adapter.primer_moment == "start":
            self._add_context(self._primer(), _Mail())

    def _prompt(self) -> None:
        self._forget_the_last_turn()
        prompt = str(self._event.get("prompt"))
        marker = self._adapter.background_marker
        is_from_background = bool(marker and marker in prompt)
        prompted = not (
            is_from_background or any(words in prompt for words in _NOT_A_PERSONS_WORDS)
        )
        is_a_hint = SHORT_HINT in prompt and self._is_only_a_hint(prompt)
        # The pager's own Page comes as a background task's news too, and is not lost then.
        is_news = is_from_background and not is_a_hint
        if SHORT_HINT in prompt:
            self._binding.revise("hinted", lambda times: [*(times or ())[-1:], time.time()])
        self._hold_the_mail_in_the_prompt()
        mail = self._fetch_mail("working", interrupted=not is_news, prompted=prompted)
        if is_a_hint and not mail.text and not self._may_have_a_twin():
            self._refuse_the_prompt()
        else:
            self._add_context(
                self._primer() if self._adapter.primer_moment == "prompt" else "", mail
            )

    def _is_only_a_hint(self, prompt: str) -> bool:
        import re  # Most prompts do not get here, and it is slow to import.

        pattern = self._adapter.hint_pattern.replace("{hint}", SHORT_HINT)
        return bool(re.fullmatch(pattern, prompt.strip()))

    def _hold_the_mail_in_the_prompt(self) -> None:
        """Keeps mail that the prompt itself carries off the Page that goes with it.

        The hook that started the turn has held that mail, but its hold is gone if the daemon has
        restarted, or if another pager has reported the agent idle before the turn began.
        """
        if receipts := self._handover.receipts_in_prompt(self._event):
            self._tell("working")  # mail is held only during a turn
            self._handover.hold(receipts)

    def _refuse_the_prompt(self) -> None:
        self._tell("awaiting")
        self._answer(self._adapter.refuse_prompt(_READ_ALREADY), _Mail())

    def _may_have_a_twin(self) -> bool:
        """Hooks that are set twice both get a hint, and the other may have attached its mail."""
        times = self._binding.revise("hinted", lambda times: times)
        return len(times) > 1 and times[-1] - times[0] < _TWIN_SECONDS

    def _asks(self) -> None:
        from .dialog_watcher import start_watcher

        # A headless run asks only through an approval, which sets the state itself.
        is_headless = self._link.call("session.show", {})["mode"] == "headless"
        if is_headless or not self._adapter.asks_a_person(self._event, self._binding.pid):
            return
        if self._adapter.may_repeat_dialog(self._event) and self._binding.notes.get("asking"):
            self._tell("needs-input")
            return
        self._binding.revise("asking", lambda asking: [*(asking or ()), self._subagent])
        self._tell("needs-input")
        start_watcher(self._event, self._binding)

    def _delegates(self) -> None:
        self._binding.revise("delegations", lambda number: (number or 0) + 1)

    def _tool_done(self) -> None:
        is_a_delegation = self._event.get("tool_name") == self._adapter.subagent_tool
        if is_a_delegation and self._binding.notes.get("delegations"):
            self._binding.revise("delegations", lambda number: max(0, number - 1))
        had_asked = self._stop_asking()
        state = self._unless_asking("working")
        # If the agent does not mark a subagent's hooks, any may be one's while a subagent runs.
        if self._subagent or self._binding.notes.get("delegations"):
            if had_asked:
                self._tell(state)
            else:
                self._link.call("whoami", {})  # a sign of life, while the agent itself gives none
        elif state == "working":
            mail = self._fetch_mail(state)
            self._add_context("", mail)
            # An agent that was started by hand may serve several sessions from one process.
            if not (mail.text or (self._adapter.shares_its_process and self._binding.ends_session)):
                self._let_the_next_hooks_rest()
        else:
            self._tell(state)

    def _let_the_next_hooks_rest(self) -> None:
        with Lock(self._binding.home):
            binding = Binding.read(self._binding.home, self._binding.conversation)
            has_work = binding and any(map(binding.notes.get, _NOTES_FOR_THE_NEXT_TOOL))
            if binding and not has_work and self._handover.is_settled:
                binding.link_no_mail_flag(NoMailFile(binding.home, binding.session_id).path)

    def _turn_over(self) -> None:
        if self._handover.is_answered(self._event):
            return  # the turn goes on
        self._stop_asking()
        continued = self._binding.notes.get("continued") or 0
        may_continue = continued < self._adapter.most_continuations
        state = self._unless_asking("awaiting")
        mail = _Mail()
        if may_continue and state == "awaiting":
            mail = self._fetch_mail(state)
        else:
            self._tell(state)
        self._binding.note("continued", continued + 1 if mail.text else 0)
        if mail.text:
            self._continue_the_turn(mail)

    def _continue_the_turn(self, mail: _Mail) -> None:
        if mail.text == self._adapter.mail_pointer and self._event.get("stop_hook_active"):
            self._tell("awaiting")  # it may have ignored the pointer, so leave this to a wake
        else:
            self._answer(self._adapter.continue_turn(mail.text, self._event), mail)

    def _failed(self) -> None:
        kind = str(self._event.get("error") or "unknown")
        self._tell("awaiting", error=kind.replace("_", "-")[:80])

    def _idle(self) -> None:
        self._forget_the_last_turn()
        self._binding.note("interrupted", True)
        self._tell("awaiting")

    def _exit(self) -> None:
        if self._event.get("reason") not in ("clear", "resume"):
            self._tell("finished" if self._binding.ends_session else "awaiting", conversation="")
            self._binding.remove()

    def _forget_the_last_turn(self) -> None:
        for note in ("asking", "delegations", "continued", "woken", "interrupted"):
            self._binding.note(note, None)

    def _stop_asking(self) -> bool:
        if self._subagent not in (self._binding.notes.get("asking") or ()):
            return False
        self._binding.revise("asking", lambda all: [a for a in all or () if a != self._subagent])
        return True

    def _unless_asking(self, state: str) -> str:
        """While a subagent's dialog is open, the Enter of a hint would answer it."""
        return "needs-input" if self._binding.notes.get("asking") else state

    def _primer(self) -> str:
        if self._binding.notes.get("primed") or self._binding.revise("primed", lambda _: True):
            return ""
        from .primer import primer

        return primer(self._binding.session_name)

    def _tell(self, state: str, **more: object) -> Json:
        params = {"state": state, "conversation": self._binding.conversation} | more
        page = self._link.call("session.report", params)
        self.has_gone_idle = state == "awaiting" and not page["receipt"]
        return page

    def _fetch_mail(self, state: str, *, interrupted: bool = False, **more: object) -> _Mail:
        """Reports the state. Returns what has to be handed over again, and then what is new."""
        lost = self._handover.take_lost(self._event, interrupted=interrupted)
        has_room = len(lost.encode()) <= self._adapter.bytes_beside_page
        page = self._tell("working" if lost else state, page=has_room, **more)
        new = page["text"] if page["receipt"] else ""
        text = "\n\n".join(filter(None, [lost, new]))
        if self._adapter.arrives_exactly(text, self._event):
            return _Mail(text, page["receipt"])
        return _Mail(lost or self._adapter.mail_pointer)

    def _add_context(self, primer: str, mail: _Mail) -> None:
        if text := "\n\n".join(filter(None, [primer, mail.text])):
            self._answer(self._adapter.add_context(text, self._event), mail)

    def _answer(self, output: Json, mail: _Mail) -> None:
        print(json.dumps(output), flush=True)
        if mail.text not in ("", self._adapter.mail_pointer):
            # Another hook may block a prompt.
            is_prompt = self._adapter.events[self._event["hook_event_name"]] == "prompt"
            droppable = is_prompt or self._adapter.drops_unanswered_input
            self._handover.attach(mail.text, mail.receipt, self._event, droppable=droppable)
