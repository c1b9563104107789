-- A tour of SQL, which prints the same every time.
PRAGMA foreign_keys = ON;
CREATE TABLE team(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE);
CREATE TABLE player(
  id INTEGER PRIMARY KEY,
  team INTEGER REFERENCES team ON DELETE CASCADE,
  name TEXT,
  score REAL CHECK (score >= 0),
  details TEXT
);
CREATE TABLE history(player INTEGER, change REAL, PRIMARY KEY (player, change)) WITHOUT ROWID;
CREATE INDEX by_team ON player(team, score DESC);
CREATE VIEW standings AS
  SELECT team.name, count(*) AS players, round(avg(score), 2) AS mean
  FROM team JOIN player ON player.team = team.id GROUP BY team.id;
CREATE TRIGGER record AFTER UPDATE OF score ON player BEGIN
  INSERT OR IGNORE INTO history VALUES (new.id, new.score - old.score);
END;

BEGIN;
INSERT INTO team(name) VALUES ('red'), ('green'), ('blue'), ('gold');
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
INSERT INTO player
  SELECT i, i % 4 + 1, printf('player %04d', i * 7919 % 1000), i * 37 % 101, json_object('age', 18 + i % 20) FROM n;
COMMIT;

SELECT * FROM standings ORDER BY mean DESC, name;
SELECT name, score, rank() OVER (PARTITION BY team ORDER BY score DESC, id) FROM player ORDER BY 3, 1 LIMIT 6;
SELECT details ->> 'age' AS age, count(*) FROM player WHERE name LIKE '%7_' GROUP BY age HAVING count(*) > 4 ORDER BY 1;
SELECT group_concat(upper(substr(name, 1, 1)), '') FROM (SELECT name FROM team ORDER BY name);
SELECT id FROM player WHERE score = 100 EXCEPT SELECT id FROM player WHERE team IN (SELECT id FROM team WHERE name = 'RED');
SELECT date('2024-02-28', '+2 days'), hex('ab'), replace('a-b', '-', '+'), coalesce(NULL, 7 / 2), typeof(1e3);

SAVEPOINT trial;
DELETE FROM team WHERE name = 'gold';
SELECT count(*) FROM player;
ROLLBACK TO trial;
RELEASE trial;

UPDATE player SET score = score + id % 3 WHERE id BETWEEN 100 AND 200;
INSERT INTO team(name) VALUES ('Red') ON CONFLICT (name) DO UPDATE SET name = 'crimson' RETURNING id, name;
ALTER TABLE player ADD COLUMN active INTEGER DEFAULT 1;
ANALYZE;
SELECT count(*), total(change) FROM player LEFT JOIN history ON history.player = player.id WHERE active;
DROP VIEW standings;
PRAGMA integrity_check;
