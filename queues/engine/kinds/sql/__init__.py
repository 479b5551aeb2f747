from queues.engine.kinds.sql.namespace import SqlNamespace, SqlTable

__all__ = ["SqlNamespace", "SqlTable"]
