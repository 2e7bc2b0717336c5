
ALTER TABLE fabric_private.hold ADD only_version boolean NOT NULL DEFAULT false;
