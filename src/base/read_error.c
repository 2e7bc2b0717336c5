/*
 * read_error.c
 *	  Errors as values, for the code that reads Delta logs.
 */
#include "base/read_error.h"

#include <stdarg.h>
#include <stdio.h>

void
pgf_read_error_set(PgfReadError *error, PgfReadErrorKind kind, const char *format, ...)
{
	va_list arguments;

	error->kind = kind;
	error->code = 0;
	error->detail[0] = '\0';
	va_start(arguments, format);
	(void) vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
}
