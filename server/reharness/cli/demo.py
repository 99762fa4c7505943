from reharness.cli.options import open_app


def demo() -> None:
    """Play the whole loop on a bundled agent and a small local model, with no key."""
    import anyio

    from reharness.cli.tour import install_agent, run_demo
    from reharness.gateway.local.models import ensure_downloaded
    from reharness.sandbox.probe import probe

    app = open_app()
    probe()
    harness = install_agent(app)
    if (model := harness.manifest.executor.model).startswith("local/"):  # its owner may have named another
        ensure_downloaded(model)
    anyio.run(run_demo, app, harness)
