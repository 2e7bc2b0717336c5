
ALTER TABLE fabric_private.job
    ADD has_yielded boolean NOT NULL DEFAULT false,
    ADD keeps_turn boolean NOT NULL DEFAULT false,
    ADD run_state text,
    ADD run_message text;
