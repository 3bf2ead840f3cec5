<?php
// west.php and east.php differ only in their names, so without opcache each takes the other's addresses.
function under_west(): void
{
    for ($number = 0; $number < 500000; $number++) {
    }
}

under_west();
