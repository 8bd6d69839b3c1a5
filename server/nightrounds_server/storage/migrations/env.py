"""Alembic runs this inside the transaction that `Database` has opened."""

from alembic import context

from nightrounds_server.storage.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
