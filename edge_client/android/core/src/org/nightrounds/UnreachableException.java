package org.nightrounds;

import java.io.IOException;

/** The coordinator gave no proper answer. Every request is safe to repeat. */
public final class UnreachableException extends IOException {
    private static final long serialVersionUID = 1;

    UnreachableException(String message, Throwable cause) {
        super(message, cause);
    }
}
