"""Files: those that all ranks write and read together, and small ones that are replaced whole."""

from ..files import check_writable, write_text, writing

__all__ = ["check_writable", "write_text", "writing"]
