"""``runout watch``: score live readings, raise alerts and show the fleet."""

import argparse
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runout.cli._listening import add_listening_options
from runout.data.address import is_address
from runout.data.errors import InputError
from runout.web.listening import Listener

if TYPE_CHECKING:
    from runout.live import Watcher

WEBHOOK_VARIABLE = "RUNOUT_WEBHOOK"
_INPUTS = {
    "failures": "The log of failures.",
    "maintenance": "The log of repairs and replacements.",
    "events": "Other logs.",
    "attributes": "Tables about the machines or operators.",
}
_READING = ("timezone", "date_order", "decimal")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "runout watch MODEL (--file FILE | --mqtt ADDRESS | --opcua ADDRESS) [options]"
    parser.add_argument("model", metavar="MODEL", help="A model of anomaly, failure or life.")
    files: dict[str, Any] = {"metavar": "FILE", "nargs": "+", "action": "extend"}

    add = parser.add_argument_group("readings").add_argument
    add("--file", metavar="FILE", help="A CSV or JSON Lines file that grows, or a folder of them.")
    add("--mqtt", metavar="ADDRESS", help="A topic of JSON: mqtt://broker/plant/+/readings.")
    add("--opcua", metavar="ADDRESS", help="An OPC UA server: opc.tcp://user@host:4840.")
    add("--opcua-keys", metavar="FOLDER", help="Encrypt, with the certificates in this folder.")
    add("--tags", metavar="FILE", help="A table of each tag's or node's machine and sensor.")
    add("--history", **files, help="Earlier readings, for a new state to start from.")
    add("--once", action="store_true", help="Stop at the end of the file.")
    add("--timezone", metavar="ZONE", help="The zone of times that state no offset.")
    add("--date-order", choices=("day-first", "month-first"), help="For dates such as 03/04/2026.")
    add("--decimal", choices=("point", "comma"), help="The decimal mark.")

    add = parser.add_argument_group("logs, as for score; read again when they change").add_argument
    for name, text in _INPUTS.items():
        add(f"--{name}", **files, help=text)

    add = parser.add_argument_group("alerts").add_argument
    add("--webhook", metavar="URL", help=f"POST each alert here (or set {WEBHOOK_VARIABLE}).")
    add("--publish", metavar="ADDRESS", help="Publish each alert: mqtt://broker/plant/alerts.")
    add("--silent-after", metavar="TIME", help="Alert after so long without a reading, as 30min.")
    add("--calm", metavar="LENGTH", help="So long without an alarm ends an episode.")
    add("--notice", metavar="LENGTH", help="Of a life model: alert so long before it is due.")

    add = parser.add_argument_group("state").add_argument
    add(
        "--state", metavar="FILE", help="The SQLite file of state and logs (default: by the model)."
    )
    add("--new-model", action="store_true", help="Go on with the state of another model.")
    add("--keep-scores", metavar="N", type=int, help="Rows of scores kept (default: 1,000,000).")
    add("--threads", metavar="N", type=int, help="The most threads to use.")

    page = parser.add_argument_group("fleet page")
    add_listening_options(page, port=8001)  # type: ignore[arg-type]
    page.add_argument("--no-page", action="store_true", help="Listen on no port.")


def run_command(options: dict[str, Any]) -> None:
    if is_address(options.get("state")):
        raise InputError("--state must be the path of a file, such as watch.sqlite.")
    if sum(name in options for name in ("file", "mqtt", "opcua")) != 1:
        raise InputError("Give the readings with either --file or --mqtt or --opcua.")
    if (once := "once" in options) and "file" not in options:
        raise InputError("--once stops at the end of a --file. A topic or server has no end.")
    if "opcua_keys" in options and "opcua" not in options:
        raise InputError("--opcua-keys belongs to --opcua.")
    if "tags" in options and "mqtt" in options:
        raise InputError("--tags belongs to --file and --opcua.")
    from runout.cli._terminal import print_line
    from runout.data.parallel import limit_threads

    with ExitStack() as stack:
        stack.enter_context(limit_threads(options.get("threads")))
        listener = None
        if not once and "no_page" not in options:
            listener = Listener.open(options["host"], options["port"])
            stack.enter_context(listener.bound)
        watcher = _watcher(options, stack)
        if "history" in options:
            watcher.recall(options["history"])
        if listener:
            from runout.web.fleet import page_served

            stack.enter_context(page_served(listener, watcher.state.path))
            print_line("Fleet page: ", (listener.url, "bold"))
        print_line(
            f"Watching {watcher.source.name}. State and alerts: ", (str(watcher.state.path), "bold")
        )
        watcher.run(_stop_on_signals(stack), once=once)
        counts = ", ".join(f"{count:,} {name}" for name, count in sorted((+watcher.counts).items()))
        print_line(f"Readings so far: {counts or 'none'}.")
        if waiting := watcher.undelivered():
            print_line(f"Alerts not yet delivered: {waiting:,}. The next run sends them.")


def _watcher(options: dict[str, Any], stack: ExitStack) -> "Watcher":
    from runout import live
    from runout.cli._terminal import print_line
    from runout.pipeline.model import load, model_file

    webhook = options.get("webhook", os.environ.get(WEBHOOK_VARIABLE))
    destinations: list[Any] = [live.Webhook(webhook)] if webhook else []
    destinations += [live.MqttPublisher(options["publish"])] if "publish" in options else []
    if options.get("keep_scores", 0) < 0:
        raise InputError("--keep-scores cannot be negative.")
    silent_after = _length(options, "silent_after", is_dated=True)

    model = Path(options["model"])
    inputs = {name: options[name] for name in (*_INPUTS, *_READING) if name in options}
    scorer_of: Callable[..., live.StreamScorer] = partial(
        live.StreamScorer, notice=options.get("notice"), **inputs
    )
    scorer = scorer_of(load(model))
    source = _source(options, scorer.follower.step)
    calm = _length(options, "calm", is_dated=scorer.follower.is_dated)
    beside = model_file(model).with_suffix(".watch.sqlite")
    kept = {"scores_kept": options["keep_scores"]} if "keep_scores" in options else {}
    state = stack.enter_context(closing(live.WatchState(options.get("state", beside), **kept)))

    return live.Watcher(
        scorer,
        state,
        source,
        destinations,
        silent_after=silent_after,
        calm=calm,
        is_new_model="new_model" in options,
        model_file=live.ModelFile(model_file(model), scorer_of),
        past=[*options.get("history", ()), *([options["file"]] if "file" in options else [])],
        notify=print_line,
    )


def _source(options: dict[str, Any], step: float) -> Any:
    from runout import live

    if "opcua" in options:
        keys = options.get("opcua_keys")
        return live.OpcUaSource(options["opcua"], step, options.get("tags"), keys)
    if "mqtt" in options:
        return live.MqttSource(options["mqtt"])
    return live.FileSource(options["file"], options.get("tags"))


def _length(options: dict[str, Any], name: str, *, is_dated: bool) -> float | None:
    from runout.data.durations import seconds
    from runout.pipeline.spec import flag

    if name not in options:
        return None
    try:
        if (length := seconds(options[name]) if is_dated else float(options[name])) > 0:
            return length
    except ValueError:
        pass
    form = "a time, such as 90s, 30min, 12h or 2d" if is_dated else "a number, like the time column"
    raise InputError(f"{flag(name)} must be {form}, and more than zero.")


def _stop_on_signals(stack: ExitStack) -> threading.Event:
    """An event that Ctrl-C and SIGTERM set, so that the current batch can finish."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
    return stop
