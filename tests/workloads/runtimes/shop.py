"""A small Flask application for gunicorn: each request queries SQLite, renders a template and signs a cookie."""
import sqlite3

from flask import Flask, request, session, url_for

app = Flask(__name__)
app.secret_key = "for tests"
database = sqlite3.connect(":memory:")
database.row_factory = sqlite3.Row
database.execute("CREATE TABLE item (id, name, cents)")
database.executemany("INSERT INTO item VALUES (?, ?, ?)", [(n, f"Item <{n}>", n * 37 % 1000) for n in range(200)])
PAGE = app.jinja_env.from_string("""<ul>{% for item in items|sort(attribute="name") %}
<li><a href="{{ url_for('item', number=item.id) }}">{{ item.name|title }}</a> {{ "%.2f"|format(item.cents / 100) }}
{% endfor %}</ul>""")


@app.get("/item/<int:number>")
def item(number):
    return dict(database.execute("SELECT * FROM item WHERE id = ?", [number]).fetchone())


@app.get("/")
def catalog():
    session["limit"] = request.args.get("limit", 60, type=int)
    items = database.execute("SELECT * FROM item ORDER BY cents LIMIT ?", [session["limit"]]).fetchall()
    return PAGE.render(items=items, url_for=url_for)
