"""One folder for each warehouse, behind the protocol in `protocol/`.

In an engine's folder, `__init__.py` declares it (see `headwater.engine_types`), `engine.py` opens and locks the
warehouse, `session.py` sends statements, `client.py` wraps the driver, `types.py` maps types, and `access.py` grants.
The modules beside this one are shared by the engines.
"""
