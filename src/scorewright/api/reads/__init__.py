"""Reading runs, traces and threads, in both generations of LangSmith's API."""
