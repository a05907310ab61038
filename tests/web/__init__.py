"""A package, so that the browser closes after these tests: Playwright holds an event loop that others would trip on."""
