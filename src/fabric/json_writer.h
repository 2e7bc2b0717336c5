/*
 * json_writer.h
 *	  Writing a JSON object or array, a piece at a time.
 *
 * A writer starts zeroed, and its text is palloc'd.  Keys need no escaping.
 */
#ifndef PGF_JSON_WRITER_H
#define PGF_JSON_WRITER_H

#include "lib/stringinfo.h"

typedef struct PgfJsonWriter
{
	StringInfoData pieces;
} PgfJsonWriter;

/* Members.  A NULL, or a negative count, is left out. */
extern void pgf_write_json(PgfJsonWriter *object, const char *key, const char *json);
extern void pgf_write_text(PgfJsonWriter *object, const char *key, const char *text);
extern void pgf_write_count(PgfJsonWriter *object, const char *key, int64 count);
extern void pgf_write_bool(PgfJsonWriter *object, const char *key, bool value);
extern char *pgf_written_object(const PgfJsonWriter *object);

/* Elements.  A NULL is null. */
extern void pgf_write_element(PgfJsonWriter *array, const char *json);
extern char *pgf_written_array(const PgfJsonWriter *array);

#endif
