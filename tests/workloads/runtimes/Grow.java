import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/** Reads "keep MB" and "small MB", and answers each with "done". */
public class Grow {
    static final List<byte[]> kept = new ArrayList<>();

    static void keepOrders(int megabytes, int size) {
        for (long done = 0; done < (long) megabytes << 20; done += size)
            kept.add(new byte[size - 16]);
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            String[] words = line.split(" ");
            keepOrders(Integer.parseInt(words[1]), words[0].equals("keep") ? 4 << 20 : 1024);
        }
    }
}
