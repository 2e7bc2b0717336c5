/*
 * json.h
 *	  Parsing JSON.  This wraps json-c, whose names clash with PostgreSQL's.
 *
 * Parse text with pgf_json_parse(), read the tree with the accessors, and release it
 * with pgf_json_free().  What an accessor returns lives as long as the root.
 *
 * Accessors treat NULL, or a value of the wrong type, as absent, so lookups can be
 * chained.  JSON's null is NULL too.  Nothing here throws or depends on PostgreSQL.
 */
#ifndef PGF_JSON_H
#define PGF_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PGF_JSON_MAX_DEPTH 512

typedef struct PgfJson PgfJson;

/*
 * Parses one whole object or array, to be freed with pgf_json_free().  On failure
 * returns NULL and sets *problem to a static string.
 */
extern PgfJson *pgf_json_parse(const char *text, size_t length, const char **problem);
extern void pgf_json_free(void *root);

extern bool pgf_json_is_object(const PgfJson *value);
extern bool pgf_json_is_array(const PgfJson *value);

extern const PgfJson *pgf_json_member(const PgfJson *object, const char *key);
extern size_t pgf_json_length(const PgfJson *array);
extern const PgfJson *pgf_json_element(const PgfJson *array, size_t index);

/* Steps through an object's members.  *cursor starts as NULL. */
extern bool pgf_json_next(const PgfJson *object, const void **cursor, const char **key,
						  const PgfJson **value);

extern const char *pgf_json_string(const PgfJson *value);
extern bool pgf_json_is_true(const PgfJson *value);

/*
 * Reads an integer, or a string that holds one, as Azure often sends numbers.  If the
 * value is neither, returns false and leaves *result unchanged.
 */
extern bool pgf_json_int64(const PgfJson *value, int64_t *result);

/* Returns the value as compact JSON, valid until the next such call on that value. */
extern const char *pgf_json_text(const PgfJson *value);

static inline const char *
pgf_json_member_string(const PgfJson *object, const char *key)
{
	return pgf_json_string(pgf_json_member(object, key));
}

#endif
