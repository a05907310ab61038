"""The HTTP interface: LangSmith and OTLP wire shapes. `application.create` assembles it."""
