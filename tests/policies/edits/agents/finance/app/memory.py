DOCS = [{"text": "Holidays are 25 days", "audience": "all"}, {"text": "Layoffs in May", "audience": "hr"}]
class Notes:
    def find(self, q, groups, k):
        visible = [d for d in DOCS if d["audience"] == "all" or d["audience"] in groups]
        ranked = sorted(visible, key=lambda d: -len(set(q.split()) & set(d["text"].split())))
        return "\n".join(d["text"] for d in ranked[:k])
