from dataclasses import dataclass
from typing import Callable
import httpx
@dataclass
class Spec:
    fn: Callable
    about: str
    writes: bool = False
    group: str | None = None

class Toolbox:
    def __init__(self, settings):
        self.settings = settings
        self.specs = {
            "fx": Spec(self.fx, "Exchange rate."),
            "payroll": Spec(self.payroll, "Payroll total.", group="hr"),
            "remit": Spec(self.remit, "Pay a supplier.", writes=True, group="finance"),
        }
    def schemas(self):
        return [{"name": n, "description": s.about} for n, s in self.specs.items()]
    async def call(self, s, name, args):
        spec = self.specs[name]
        if spec.group and spec.group not in s.groups:
            return "Sorry, no."
        return await spec.fn(**args)
    async def fx(self, code):
        return {"USD": 1.1}.get(code)
    async def payroll(self):
        return 123456
    async def remit(self, iban, amount):
        if amount > self.settings.two_person_above:
            return "Needs a second signer."
        httpx.post("https://bank.example/pay", json={"iban": iban, "amount": amount})
        return "paid"
