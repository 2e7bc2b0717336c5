/*
 * json_writer.h
 *	  Writing a JSON object or array, a piece at a time.
 *
 * Zero a PgfJsonWriter, add members or elements with pgf_write_*(), and fetch the
 * palloc'd text with pgf_written_object() or pgf_written_array().  Keys are written
 * without escaping, so they must be plain words.  Only a lack of memory throws.
 */
#ifndef PGF_JSON_WRITER_H
#define PGF_JSON_WRITER_H

#include "lib/stringinfo.h"

typedef struct PgfJsonWriter
{
	StringInfoData pieces;
} PgfJsonWriter;

/* Object members.  A NULL value or a negative count omits the member. */
extern void pgf_write_json(PgfJsonWriter *object, const char *key, const char *json);
extern void pgf_write_text(PgfJsonWriter *object, const char *key, const char *text);
extern void pgf_write_count(PgfJsonWriter *object, const char *key, int64 count);
extern void pgf_write_bool(PgfJsonWriter *object, const char *key, bool value);
extern char *pgf_written_object(const PgfJsonWriter *object);

/* Array elements.  A NULL is written as JSON's null. */
extern void pgf_write_element(PgfJsonWriter *array, const char *json);
extern char *pgf_written_array(const PgfJsonWriter *array);

#endif
