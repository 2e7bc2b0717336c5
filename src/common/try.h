/*
 * try.h
 *	  Running a step whose failure the caller can live with.
 */
#ifndef PGF_TRY_H
#define PGF_TRY_H

#include "common/errors.h"

/*
 * For remote calls and log reading, which hold no lock, pin or SPI connection and so
 * need no subtransaction.  Returns NULL, or a palloc'd copy of an error that pg_fabric
 * raised.  Throws any other, such as a query cancel.
 */
extern ErrorData *pgf_try(void (*step)(void *), void *argument);

#endif
