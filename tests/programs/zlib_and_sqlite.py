import sqlite3
import zlib

database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE blobs (data)")
for size in range(1, 40):
    database.execute("INSERT INTO blobs VALUES (?)", [zlib.compress(bytes(range(256)) * size * 20)])
print(sum(len(zlib.decompress(data)) for (data,) in database.execute("SELECT data FROM blobs")))
