import json


class GetOrder:
    name = "get_order"
    about = "Get an order."

    @staticmethod
    def invoke(data, order_id):
        return json.dumps(data["orders"].get(order_id))


class CancelOrder:
    name = "cancel_order"
    about = "Cancel an order."

    @staticmethod
    def invoke(data, order_id):
        order = data["orders"][order_id]
        if order["status"] != "pending":
            return "Error: the order has been sent"
        order["status"] = "cancelled"
        return json.dumps(order)
