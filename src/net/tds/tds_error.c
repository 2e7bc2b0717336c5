/*
 * tds_error.c
 *	  Why a TDS login or query failed, as a value.
 */
#include "net/tds/tds_error.h"

#include <stdarg.h>
#include <stdio.h>

bool
pgf_tds_fail(PgfTdsError *error, PgfTdsFailure failure, const char *format, ...)
{
	va_list arguments;

	if (error->failure != PGF_TDS_OK)
		return false;
	error->failure = failure;
	va_start(arguments, format);
	(void) vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	return false;
}

bool
pgf_tds_refused(PgfTdsError *error, int number, const char *text)
{
	if (error->failure == PGF_TDS_OK)
		error->number = number;
	return pgf_tds_fail(error, PGF_TDS_SERVER, "%s", text);
}
