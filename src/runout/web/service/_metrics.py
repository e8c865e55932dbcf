"""Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from runout.schema.drift.reference import OUT_OF_RANGE
from runout.web.service._registry import ModelRegistry
from runout.web.service._version import ScoreResponse

_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class ServiceMetrics:
    """Counters and gauges. Labels come only from the models, so requests cannot add any."""

    def __init__(self, registry: ModelRegistry) -> None:
        self._registry, self._collectors = registry, CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"runout_{name}", text, ("model", *labels), registry=self._collectors)

        self._requests = counter("requests", "Scoring requests.", "status")
        self._rows = counter("rows_scored", "Rows of scores returned.")
        self._alarms = counter("alarms", "Rows of scores with an alarm.")
        self._outside = counter("out_of_range", "Requests outside the training range.", "input")
        self._seconds = Histogram(
            "runout_request_seconds",
            "From a scoring request's headers to its answer.",
            ("model",),
            buckets=_SECONDS,
            registry=self._collectors,
        )
        for name in registry:
            self._rows.labels(name)
            self._requests.labels(name, 200)
        ProcessCollector(registry=self._collectors)
        self._collectors.register(self)

    def count_request(self, model: str, status: int, seconds: float) -> None:
        self._requests.labels(model, status).inc()
        self._seconds.labels(model).observe(seconds)

    def count_answer(self, model: str, answer: ScoreResponse) -> None:
        self._rows.labels(model).inc(len(answer.scores))
        if alarms := sum(row.get("alarm") == 1 for row in answer.scores):
            self._alarms.labels(model).inc(alarms)
        for finding in answer.findings:
            for name in finding.columns if finding.kind == OUT_OF_RANGE else ():
                self._outside.labels(model, name).inc()

    def collect(self) -> Iterator[Metric]:
        """The state of the models, as of this scrape."""

        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"runout_{name}", text, labels=("model", *labels))

        info = gauge("model_info", "The model in service.", "question", "version")
        stale = gauge("model_file_refused", "1 while the model's file cannot be used.")
        drift = gauge("input_drifting", "1 while an input drifts.", "input")
        reloads = CounterMetricFamily(
            "runout_model_reloads", "Changes of a model's file.", labels=("model", "outcome")
        )
        for name, entry in self._registry.items():
            model_version = entry.model_version
            info.add_metric((name, model_version.model.question, model_version.version), 1)
            stale.add_metric((name,), entry.problem is not None)
            drifting = {source for finding in model_version.drift for source in finding.columns}
            for source in dict.fromkeys(
                model_version.model.drift_reference.sources
                if model_version.model.drift_reference
                else ()
            ):
                drift.add_metric((name, source), source in drifting)
            for outcome, count in entry.reloads.items():
                reloads.add_metric((name, outcome), count)
        yield from (info, stale, drift, reloads)

    def text(self) -> bytes:
        return generate_latest(self._collectors)
