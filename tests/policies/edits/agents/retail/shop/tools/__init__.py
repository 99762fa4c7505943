from .orders import CancelOrder, GetOrder

ALL_TOOLS = [GetOrder, CancelOrder]
