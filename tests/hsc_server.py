"""A server on loopback that speaks the HSC archive's protocols, and misbehaves on request.

It runs the SQL that it is sent in SQLite, and answers image requests from a table of files.
"""

import base64
import csv
import email
import io
import json
import sqlite3
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD = "astronomer", 'sesame"9'
TOKEN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

_SMALLCAT = ["object_id", "ra", "dec", "tract"] + [
    name.format(band)
    for band in "gri"
    for name in (
        *("a_{}", "{}_kronflux_mag", "{}_cmodel_mag", "{}_extendedness_value", "{}_cleanflags_any"),
        *("m_{}_blendedness_flag", "m_{}_blendedness_abs_flux"),
    )
]
_TABLES = {
    "smallcat": _SMALLCAT,
    "specz": ["object_id", "specz_redshift", "specz_redshift_err"],
    "photoz_mizuki": ["object_id", "photoz_best", "photoz_std_best", "photoz_risk_best", "stellar_mass"],
}
_ORDINARY = {"ra": 150.0, "dec": 2.0, "tract": 9813, "specz_redshift_err": 1e-4, "stellar_mass": 1e10}
_ORDINARY |= {"photoz_best": 0.6, "photoz_std_best": 0.03, "photoz_risk_best": 0.05}
for _index, _band in enumerate("gri"):
    _ORDINARY |= {f"{_band}_kronflux_mag": 22, f"{_band}_cmodel_mag": 22, f"{_band}_extendedness_value": 1}
    _ORDINARY[f"a_{_band}"] = 0.03 - 0.01 * _index


class Server(ThreadingHTTPServer):
    """`faults` are used up one for each request. `images` has (cutout, PSF) for each (ra, dec)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults, self.images, self.requests, self.jobs = [], {}, [], []
        self.lock, self.active, self.most_active = threading.Lock(), 0, 0
        self.database = sqlite3.connect(":memory:", check_same_thread=False)
        self.database.execute("ATTACH ':memory:' AS pdr2_wide")
        for table, columns in _TABLES.items():
            self.database.execute(f"CREATE TABLE pdr2_wide.{table} ({', '.join(columns)})")

    def add_galaxy(self, object_id, spectra=(), **values):
        values = {**_ORDINARY, "object_id": object_id, **values}
        rows = [("smallcat", values), ("photoz_mizuki", values)]
        for table, row in rows + [("specz", {**values, "specz_redshift": z}) for z in spectra]:
            cells = [row.get(name, 0) for name in _TABLES[table]]
            self.database.execute(
                f"INSERT INTO pdr2_wide.{table} VALUES ({','.join('?' * len(cells))})", cells
            )


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        with server.lock:
            fault = server.faults.pop(0) if server.faults else None
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(0.005)
        if isinstance(fault, int):
            status, content = fault, f"No:\n{body.decode()[:200]} {TOKEN} {PASSWORD}".encode()
        elif "catalog_jobs" in self.path:
            status, content = self.sql(self.path.rpartition("/")[2], json.loads(body))
        else:
            status, content = self.files(body, fault)
        with server.lock:
            server.active -= 1
        self.send_response(status)
        self.send_header("Location", f"{server.url}/moved")
        if fault != "cut quietly":
            self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault in ("cut", "cut quietly") else content)

    def sql(self, action, fields):
        if fields["credential"] != {"account_name": USER, "password": PASSWORD}:
            return 401, b""
        self.server.requests.append((action, fields))
        if action == "submit":
            job = {"polls": 0}
            try:
                cursor, text = self.server.database.execute(fields["catalog_job"]["sql"]), io.StringIO()
                text.write("# a comment\n# " + ",".join(column[0] for column in cursor.description) + "\n")
                csv.writer(text, lineterminator="\n").writerows(cursor)
                job["csv"] = text.getvalue().encode()
            except sqlite3.Error as error:
                job["error"] = str(error)
            self.server.jobs.append(job)
            return 200, json.dumps({"id": len(self.server.jobs) - 1}).encode()
        job = self.server.jobs[fields["id"]]
        if action == "cancel":
            return 200, b""
        if action == "download":
            return 200, job["csv"]
        job["polls"] += 1
        status = "running" if job["polls"] < 2 else "error" if "error" in job else "done"
        return 200, json.dumps({"status": status, "error": job.get("error")}).encode()

    def files(self, body, fault):
        if self.headers["Authorization"] != f"Basic {TOKEN}":
            return 401, b""
        form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
        (part,) = form.get_payload()
        header, *lines = part.get_payload().splitlines()
        is_psf = self.path == "/psf/pdr2/cgi/getpsf?bulk=on"
        known = is_psf or self.path == "/das_cutout/pdr2/cgi-bin/cutout"
        if not known or part.get_param("name", header="Content-Disposition") != "list" or len(lines) > 1000:
            return 406, b"bad request"
        rows = [dict(zip(header.removeprefix("#?").split(), line.split(), strict=True)) for line in lines]
        self.server.requests.append(("psf" if is_psf else "cutout", rows))
        members = []
        for number, row in enumerate(rows, 2):
            place = tuple(round(float(row[name].removesuffix("deg")), 5) for name in ("ra", "dec"))
            content = self.server.images.get(place, (None, None))[is_psf]
            if content is None or (fault == "omit" and number == 2):
                continue
            if is_psf:
                members.append((f"{number}-psf-calexp-pdr2_wide-{row['filter']}-9813-4,3-1--2.fits", content))
                continue
            name = f"arch-1-2/{number}-cutout-{row['filter']}-{{}}-pdr2_wide.fits"
            if fault == "odd names":
                name = f"../../../{name}"
            members += [(name.format(9812), content[:2880]), (name.format(9813), content)]
        reply = io.BytesIO()
        with tarfile.open(fileobj=reply, mode="w") as archive:
            if fault == "odd names":
                link = tarfile.TarInfo("2-link.fits")
                link.type, link.linkname = tarfile.SYMTYPE, ".."
                archive.addfile(link)
                members += [("../stray.fits", b"SIMPLE"), ("1-header.fits", b"SIMPLE" * 9999)]
            for name, content in members:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return 200, reply.getvalue()
