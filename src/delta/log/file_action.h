/*
 * file_action.h
 *	  Validating, decoding and identifying add and remove actions.
 *
 * The readers of JSON commits and of Parquet checkpoints both call these functions on
 * each file action, so that the two agree on which file is meant.  Nothing throws.
 */
#ifndef PGF_DELTA_FILE_ACTION_H
#define PGF_DELTA_FILE_ACTION_H

#include "delta/log/action.h"

/*
 * Identifies a path with its deletion vector, as 96 bits of a randomly seeded hash.
 * Storing the hash in place of the text keeps replay small.  The chance of a false
 * match among a million files is about one in 10^17.
 */
typedef struct __attribute__((packed, aligned(4))) PgfFileKey
{
	uint64_t low;
	uint32_t high;
} PgfFileKey;

typedef struct PgfKeySeed
{
	uint64_t words[4];
} PgfKeySeed;

extern bool pgf_key_seed_init(PgfKeySeed *seed, PgfReadError *error);

/* Needs the file's decoded path and its vector. */
extern PgfFileKey pgf_file_key(const PgfKeySeed *seed, const PgfDeltaFile *file);

/* Continues a hash with more text, which may be absent. Start it at any number. */
extern uint64_t pgf_hash_text(const PgfKeySeed *seed, uint64_t hash, PgfSlice text);

/* Why a file action is invalid, or NULL. */
extern const char *pgf_file_problem(const PgfDeltaFile *file);

/* Decodes file->path, in the arena if it has escapes, and sets path_is_absolute. */
extern bool pgf_file_decode_path(PgfDeltaFile *file, PgfArena *arena,
								 PgfReadError *error);

/*
 * Writers put numRecords first. Returns it if the statistics start with the given
 * text and a count, else PGF_UNKNOWN.
 */
static inline int64_t
pgf_stats_leading_rows(PgfSlice stats, const char *start)
{
	const size_t safe_digits = 18; /* any such number fits in 63 bits */
	size_t first = strlen(start);
	int64_t rows = 0;

	if (!pgf_slice_starts(stats, start))
		return PGF_UNKNOWN;
	for (size_t i = first; i < stats.length; i++)
	{
		char c = stats.data[i];

		if (i > first && (c == ',' || c == '}'))
			return rows;
		if (c < '0' || c > '9' || i - first == safe_digits)
			break;
		rows = rows * 10 + (c - '0');
	}
	return PGF_UNKNOWN;
}

/* Finds numRecords anywhere. Statistics that are not valid have none. */
extern bool pgf_stats_rows(PgfSlice stats, PgfArena *arena, int64_t *rows,
						   PgfReadError *error);

#endif
