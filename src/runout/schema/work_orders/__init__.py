"""A maintenance log to its orders, its breakdowns and each machine's time in service."""

from runout.schema.work_orders.breakdowns import merge_orders
from runout.schema.work_orders.columns import OrderColumns
from runout.schema.work_orders.reader import WorkOrders, read_work_orders
from runout.schema.work_types import WorkTypes

__all__ = ["OrderColumns", "WorkOrders", "WorkTypes", "merge_orders", "read_work_orders"]
