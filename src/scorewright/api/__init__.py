"""The HTTP interface: LangSmith and OTLP wire shapes."""
