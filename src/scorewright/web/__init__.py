"""The pages. They only read: every change that they make is a call to the API, signed by the browser's cookie."""
