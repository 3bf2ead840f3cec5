import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/** Reads "keep MB", and answers with "done". */
public class Grow {
    static final List<byte[]> kept = new ArrayList<>();

    static void keepOrders(int megabytes) {
        for (int done = 0; done < megabytes; done += 4)
            kept.add(new byte[(4 << 20) - 16]);
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("done"))
            keepOrders(Integer.parseInt(line.split(" ")[1]));
    }
}
