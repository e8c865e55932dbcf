"""Scoring of live streams, and the alerts that follow."""

from runout.live._actions import act_on_alert, alert_table
from runout.live._broker import Broker
from runout.live._file import FileSource
from runout.live._handover import ModelFile
from runout.live._mqtt import MqttSource
from runout.live._opcua import OpcUaSource
from runout.live._overview import alert_details, fleet_overview
from runout.live._scorer import StreamScorer
from runout.live._senders import MqttPublisher, Webhook
from runout.live._state import WatchState
from runout.live._watcher import Watcher

__all__ = [
    "Broker",
    "FileSource",
    "ModelFile",
    "MqttPublisher",
    "MqttSource",
    "OpcUaSource",
    "StreamScorer",
    "WatchState",
    "Watcher",
    "Webhook",
    "act_on_alert",
    "alert_details",
    "alert_table",
    "fleet_overview",
]
