package org.nightrounds;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;

/** The device's memory, as one file that is replaced whole. It survives a kill or a flat battery at any moment. */
final class Store {
    interface Change {
        void apply(Memory memory) throws IOException;
    }

    interface Replacement {
        Memory of(Memory memory) throws IOException;
    }

    /** A file lock keeps other processes out, and not other threads. */
    private static final Object WRITING = new Object();

    private final Path folder;
    private final Path file;

    Store(Path folder) {
        this.folder = folder;
        file = folder.resolve("memory.json");
    }

    Memory read() throws IOException {
        Memory memory;
        try {
            memory = Json.read(Files.readAllBytes(file), Memory.class);
        } catch (NoSuchFileException fresh) {
            return new Memory();
        }
        if (memory.format > Memory.FORMAT) {
            throw new RefusedException("upgrade", "A newer version of this app saved this data. Update the app.");
        }
        return memory;
    }

    Memory enrolled() throws IOException {
        Memory memory = read();
        if (memory.terms == null) {
            throw notEnrolled();
        }
        return memory;
    }

    /** Saves nothing if the change throws. */
    Memory update(Change change) throws IOException {
        return replace(memory -> {
            change.apply(memory);
            return memory;
        });
    }

    /** For the result of work that began from {@code before}: nothing is saved if the participant has left since. */
    Memory update(Memory before, Change change) throws IOException {
        return update(memory -> {
            if (memory.terms == null || !memory.token.equals(before.token)) {
                throw notEnrolled();
            }
            change.apply(memory);
        });
    }

    Memory replace(Replacement replacement) throws IOException {
        synchronized (WRITING) {
            Files.createDirectories(folder);
            try (FileChannel lock = FileChannel.open(folder.resolve("lock"), CREATE, WRITE)) {
                lock.lock();
                Memory memory = replacement.of(read());
                byte[] content = Json.write(memory);
                if (!Files.exists(file) || !Arrays.equals(content, Files.readAllBytes(file))) {
                    write(file, content);
                }
                return memory;
            }
        }
    }

    static void write(Path path, byte[] content) throws IOException {
        Path draft = path.resolveSibling(path.getFileName() + ".new");
        try (FileOutputStream out = new FileOutputStream(draft.toFile())) {
            out.write(content);
            out.getFD().sync();
        }
        Files.move(draft, path, StandardCopyOption.ATOMIC_MOVE);
        try (FileChannel parent = FileChannel.open(path.getParent(), READ)) {
            parent.force(true); // or else a power cut could undo the move, and with it a debit of the privacy budget
        }
    }

    private static RefusedException notEnrolled() {
        return new RefusedException("not_enrolled", "This device is not enrolled in a study.");
    }
}
