/*
 * json_writer.c
 *	  Writing a JSON object or array, a piece at a time.
 */
#include "postgres.h"

#include "pg/json_writer.h"
#include "pg/quote.h"

/* Returns the buffer, ready for the next member or element. */
static StringInfo
next_piece(PgfJsonWriter *writer)
{
	if (writer->pieces.data == NULL)
		initStringInfo(&writer->pieces);
	else
		appendStringInfoChar(&writer->pieces, ',');
	return &writer->pieces;
}

static const char *
pieces_of(const PgfJsonWriter *writer)
{
	return writer->pieces.data ? writer->pieces.data : "";
}

void
pgf_write_json(PgfJsonWriter *object, const char *key, const char *json)
{
	if (json != NULL)
		appendStringInfo(next_piece(object), "\"%s\":%s", key, json);
}

void
pgf_write_text(PgfJsonWriter *object, const char *key, const char *text)
{
	if (text != NULL)
		pgf_write_json(object, key, pgf_json_literal(text));
}

void
pgf_write_count(PgfJsonWriter *object, const char *key, int64 count)
{
	if (count >= 0)
		pgf_write_json(object, key, psprintf(INT64_FORMAT, count));
}

void
pgf_write_bool(PgfJsonWriter *object, const char *key, bool value)
{
	pgf_write_json(object, key, value ? "true" : "false");
}

char *
pgf_written_object(const PgfJsonWriter *object)
{
	return psprintf("{%s}", pieces_of(object));
}

void
pgf_write_element(PgfJsonWriter *array, const char *json)
{
	appendStringInfoString(next_piece(array), json ? json : "null");
}

char *
pgf_written_array(const PgfJsonWriter *array)
{
	return psprintf("[%s]", pieces_of(array));
}
