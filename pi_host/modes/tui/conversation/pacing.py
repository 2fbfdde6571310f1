"""Taking a fast stream in batches. Waking for each delta costs more than all that is then done with it."""

import asyncio
import time

REST_SECONDS, TRIAL_SECONDS = 0.016, 0.25  # a rest delays a key by at most one frame of a 60 Hz display


class Pacing:
    """It rests the whole loop, which would otherwise wake for each packet.

    A rest that gathers nothing, as with a slow model or a hook on every delta, is not soon tried again.
    """

    def __init__(self) -> None:
        self._deltas, self._next_trial = 0, 0.0

    def count_delta(self) -> None:
        if not self._deltas:
            asyncio.get_running_loop().call_soon(self._rest)
        self._deltas += 1

    def _rest(self) -> None:
        gathered, self._deltas = self._deltas, 0
        if gathered > 1 or time.monotonic() > self._next_trial:
            self._next_trial = time.monotonic() + TRIAL_SECONDS
            time.sleep(REST_SECONDS)
