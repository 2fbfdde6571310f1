"""The agent: stream a reply, run its tool calls, repeat."""

from collections.abc import Sequence

from pi_host.kernel.abort import Abort
from pi_host.kernel.batch import STARTS_RECORDED, Batch
from pi_host.kernel.calls import Caller
from pi_host.kernel.inbox import Inbox
from pi_host.kernel.reply import stream_reply
from pi_host.kernel.transcript import Transcript
from pi_sdk import AssistantMessage, Message, ToolResultMessage


async def run_loop(
    transcript: Transcript, inbox: Inbox, caller: Caller, abort: Abort, messages: Sequence[Message]
) -> AssistantMessage:
    """Run until the model has nothing more to do, and return its last reply.

    Steering messages go in after the current tools, follow-ups when the run would otherwise end.
    """
    harness = transcript.harness
    answered = [message["role"] for message in transcript.history.messages[-1:]] == ["assistant"]
    messages = [*messages, *inbox.take("steering")] or (inbox.take("followUp") if answered else [])
    while True:
        await harness.prepare()
        turn = harness.next_turn()
        await harness.emit({"type": "turn_start"})
        for message in filter(None, [turn.system_change, *messages]):
            await transcript.add(message)

        reply = await stream_reply(turn, transcript.history.messages, harness, abort)
        reply = await transcript.finish(reply, **{STARTS_RECORDED: True})
        failed = reply["stopReason"] in ("error", "aborted")
        batch = Batch(transcript, caller, turn.tools, abort)
        results: list[ToolResultMessage] = [] if failed else await batch.run()

        verdict = await harness.after_turn(reply, results)
        await harness.emit({"type": "turn_end", "message": reply, "toolResults": results})
        if failed or verdict == "stop":
            return reply
        busy = (results and not batch.terminates) or verdict == "continue"
        messages = (
            [] if abort.requested else inbox.take("steering") or ([] if busy else inbox.take("followUp"))
        )
        if not (busy or messages):
            return reply
