package org.nightrounds;

import java.io.IOException;

/** A request that will not work if it is simply repeated. Any other IOException is worth trying again later. */
public final class RefusedException extends IOException {
    private static final long serialVersionUID = 1;

    /** The cause as a fixed word, such as {@code upgrade}. The message gives it in a sentence. */
    public final String error;

    RefusedException(String error, String detail) {
        super(detail);
        this.error = error;
    }
}
