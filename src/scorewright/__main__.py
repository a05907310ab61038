from scorewright.cli import app

app(prog_name="scorewright")
