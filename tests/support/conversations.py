from reharness.traces.recording import load_trace
from reharness_store.results import results_of


def section(role, model, more=""):
    """A manifest's [user] or [judge], served by the scripted model under that name."""
    return f'[{role}]\nmodel = "openai/{role}"\napi_base = "{model.url}"\n{more}\n'


def role_of(request):
    return request["model"].removeprefix("openai/")


def traces_of(app, run):
    with app.store.read() as session:
        results = results_of(session, run.run)
    return sorted((load_trace(app, result.trace) for result in results), key=lambda trace: str(trace.input))
